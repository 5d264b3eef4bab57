"""What the folded part of the composer's form holds, said in a few words each so that nothing is asked for unseen."""

from datetime import datetime
from typing import NamedTuple

from django import forms
from django.utils.text import Truncator

from dashboard.catalog.controls import Flag
from dashboard.composer.draft import LIMIT, START, UNTIL
from dashboard.composer.forms import ComposerForm

_MOST_CHARACTERS = 40


class FoldedValue(NamedTuple):
    field: forms.BoundField
    text: str  # empty where the label says it all, or where the value is long or secret
    moment: datetime | None


def folded_values(form: ComposerForm) -> list[FoldedValue]:
    """In the order of the form. The project is named whenever there is a choice of them."""
    shown = form.draft.shown
    if UNTIL in shown and LIMIT not in form.draft.given:  # which takes the place of the template's
        shown.pop(LIMIT, None)
    if "project" in form.fields:
        shown = {"project": [form.projects[0].name]} | shown
    fields = (field for section in form.sections() for field in section.fields if field.name in shown)
    return [
        FoldedValue(field, _text_of(field, shown[field.name]), form.booked_from if field.name == START else None)
        for field in fields
    ]


def _text_of(field: forms.BoundField, texts: list[str]) -> str:
    control = field.field
    if field.name == START or isinstance(control, Flag) or isinstance(control.widget, forms.Textarea):
        return ""
    labels = dict(control.widget.choices) if isinstance(control.widget, forms.Select) else {}
    text = ", ".join(str(labels.get(one, one)) for one in texts)
    unit = getattr(control, "unit", "") if text.rstrip()[-1].isdigit() and "$" not in text else ""
    return Truncator(f"{text} {unit}".strip()).chars(_MOST_CHARACTERS)
