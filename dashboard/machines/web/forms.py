from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django import forms
from pydantic import ValidationError

from dashboard.base.local_time import LocalTimeField
from dashboard.base.refusals import Invalid
from dashboard.base.typed_numbers import NumberField
from dashboard.catalog.typed_text import read_map, show_map
from dashboard.inventory.overlays import Notes
from dashboard.machines.actions.maintenance import MAX_NOTE_LENGTH, window_of
from dashboard.machines.web.schemas import RunResources
from scheduler_core.model.durations import parse_duration
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import CPU_UNITS, PRICE_UNITS, SIZE_UNITS, as_number

USUAL_EXTENSIONS = ("1 h", "4 h", "1 d", "7 d")


class EarlierEndForm(forms.Form):
    """What a button sends that says "until 14:00"."""

    until = LocalTimeField(required=False)


class TemplateLaunchForm(EarlierEndForm):
    template = forms.CharField(max_length=63)
    node = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    offer = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    project = forms.CharField(required=False, max_length=63, empty_value=None)
    wait = forms.BooleanField(required=False)
    unpaid = forms.BooleanField(required=False)


class LaterEndForm(forms.Form):
    by = forms.CharField(label="By a length of time", required=False, help_text="Such as 90 min, 12 h or 2 d.")
    until = LocalTimeField(label="Or until", required=False)

    def clean_by(self) -> timedelta | None:
        text = self.cleaned_data["by"]
        if not text:
            return None
        if as_number(text) is not None:
            raise forms.ValidationError(f"Add a unit, such as {text} min or {text} h.")
        with suppress(InvalidInput):
            if seconds := parse_duration(text):
                return timedelta(seconds=seconds)
        raise forms.ValidationError("Enter a length of time, or leave this empty and pick a date.")

    def clean(self) -> None:
        if not self.errors and (self.cleaned_data["by"] is None) == (self.cleaned_data["until"] is None):
            raise forms.ValidationError("Give either a length of time or a date and time.")


class ExtendForm(LaterEndForm):
    """A length counts from `shown_end`, the end that the page showed, so a form sent twice names one moment."""

    force = forms.BooleanField(required=False)
    shown_end = forms.DateTimeField(required=False)

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        by, until, shown_end = (self.cleaned_data[name] for name in ("by", "until", "shown_end"))
        try:
            self.new_end: datetime = until or shown_end + by
        except (TypeError, OverflowError):
            raise forms.ValidationError("The form did not say which end to count from. Send it again.") from None


class DrainForm(forms.Form):
    starts_at = LocalTimeField(label="From", required=False, help_text="If empty, from now.")
    ends_at = LocalTimeField(label="Until", required=False, help_text="If empty, until an admin undrains it.")
    note = forms.CharField(required=False, max_length=MAX_NOTE_LENGTH, help_text="Owners and the timeline show it.")

    def clean(self) -> None:
        try:
            self.window = None if self.errors else window_of(**self.cleaned_data)
        except Invalid as refusal:
            self.add_error(refusal.extra["fields"][0], str(refusal))


class ResizeForm(forms.Form):
    gpus = NumberField(label="GPUs", required=False)
    cpus = NumberField(label="CPUs", required=False, units=CPU_UNITS)
    memory_gib = NumberField(label="Memory in GiB", required=False, units=SIZE_UNITS)

    def only(self, parts: Collection[str]) -> "ResizeForm":
        self.fields = {name: field for name, field in self.fields.items() if name in parts}
        return self

    def clean(self) -> None:
        try:
            self.amounts = RunResources(**self.cleaned_data).amounts()
        except ValidationError as error:
            fault = error.errors()[0]
            self.add_error(str(fault["loc"][0]), f"{fault['msg'].removeprefix('Value error, ')}.")


class NotesForm(forms.Form):
    labels = forms.CharField(
        required=False, help_text="Such as team=vision, rack=a. They join the source's own labels, and win over them."
    )
    usd_per_hour = NumberField(
        label="Price of the whole node, in US dollars an hour",
        units=PRICE_UNITS,
        required=False,
        help_text="A new machine costs its share of this. Empty for the source's own price, if it has one.",
    )

    def __init__(self, notes: Notes, data: Any = None) -> None:
        super().__init__(data, initial={"labels": show_map(notes.labels), "usd_per_hour": notes.usd_per_hour})

    def clean_labels(self) -> dict[str, str]:
        return read_map(self.cleaned_data["labels"])

    def clean(self) -> None:
        try:
            self.notes = Notes(**self.cleaned_data)
        except ValidationError as error:
            fault = error.errors()[0]
            self.add_error(str(fault["loc"][0]), f"{fault['msg'].removeprefix('Value error, ')}.")
