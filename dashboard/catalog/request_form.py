"""One form for every field of a request, shared by the composer and the templates' admin."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from django import forms
from django.forms.boundfield import BoundField

from dashboard.catalog.controls import Control, Pick, Ticks
from dashboard.catalog.resolving import resolve_request
from dashboard.catalog.sections import SECTIONS
from dashboard.catalog.typed_text import read_ids
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.layers import SYNONYMS, without_synonyms
from scheduler_core.model.requests.parsing import InvalidRequest, parse_values
from scheduler_core.model.requests.paths import nest
from scheduler_core.model.requests.resolve import Resolved

_OWN_NAMES = {
    "machine.name": "machine_name",
    "machine.timeouts.create": "create_timeout",
    "machine.timeouts.delete": "delete_timeout",
}
CONTROLS: dict[str, Control] = {
    _OWN_NAMES.get(control.path, control.path.rpartition(".")[2]): control
    for section in SECTIONS
    for control in section.controls
}
# The form's name for each path of a request.
FIELD_NAMES = {control.path: name for name, control in CONTROLS.items()}
FIELD_NAMES |= {spelling: FIELD_NAMES[path] for spelling, path in SYNONYMS.items()}
# Never put these in a URL.
SECRET_FIELDS = frozenset({"startup_script", "command", "env", "ssh_private"})

_PATH_IN_MESSAGE = re.compile(r"\b(?:resources|filters|hints|scheduling|machine)(?:\.\w+)+")


class ShownSection(NamedTuple):
    title: str
    note: str
    fields: list[BoundField]
    folded: bool
    starts_open: bool  # though folded, because a field in it holds something


_Controls: Any = type("_Controls", (forms.Form,), dict(CONTROLS))


class RequestForm(_Controls):  # type: ignore[misc]
    """Once valid, `document()` is the request and `resolved` its resolution. `{{ form }}` draws all the sections.

    `choices` maps a field's name to values, or to pairs of value and label. They become the checkboxes of `sources`,
    the options of `template` and `group`, and the suggestions of any text box.
    """

    template_name = "catalog/request_form.html"
    resolved: Resolved
    # Names of the fields that, when empty, clear the template's value instead of taking it.
    clear = forms.CharField(required=False, widget=forms.HiddenInput)

    class Media:
        css = {"all": ["catalog/request-form.css"]}

    def __init__(
        self, *args: Any, choices: Mapping[str, Iterable[str | tuple[str, str]]] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **{"label_suffix": ""} | kwargs)
        for name, control in self._controls():
            given = (choices or {}).get(name, ())
            if options := [(option, option) if isinstance(option, str) else option for option in given]:
                control.offer(options)
            if isinstance(control, Pick | Ticks):
                self._keep_unlisted(name, control)

    @staticmethod
    def initial_from(document: Mapping[str, Any]) -> dict[str, Any]:
        """A valid request as the text of its controls: fit for `initial`, `data` or `urlencode(doseq=True)`."""
        values = without_synonyms(parse_values(document))
        shown = {
            FIELD_NAMES[path]: "" if value in (None, [], {}) else CONTROLS[FIELD_NAMES[path]].show(value)
            for path, value in values.items()
        }
        if values.get("template"):
            shown["clear"] = ",".join(name for name, text in shown.items() if not text)
        return {name: text for name, text in shown.items() if text}

    def document(self) -> dict[str, Any]:
        """The request that the form holds, private key included, in the spelling that the API takes."""
        cleared = read_ids(self.cleaned_data.get("clear", "")) if self.cleaned_data.get("template") else []
        values = {
            control.path: self.cleaned_data.get(name)
            for name, control in self._controls()
            if self.cleaned_data.get(name) is not None or name in cleared
        }
        return nest(parse_values(nest(values)))

    def sections(self) -> Iterator[ShownSection]:
        for section in SECTIONS:
            names = (FIELD_NAMES[control.path] for control in section.controls)
            if fields := [self[name] for name in names if name in self.fields]:
                in_use = any(field.value() or field.errors for field in fields)
                yield ShownSection(section.title, section.note, fields, section.folded, in_use)

    def resolve(self, document: dict[str, Any]) -> Resolved:
        return resolve_request(document)

    def clean(self) -> dict[str, Any] | None:
        # With a control unread the request is incomplete, and a clash among the rest may not be real.
        complete = not self.errors.keys() & CONTROLS.keys()
        try:
            document = self.document()
            if complete:
                self.resolved = self.resolve(document)
        except InvalidInput as error:
            self.add_refusal(error)
        cleaned: dict[str, Any] | None = super().clean()
        return cleaned

    def add_refusal(self, error: InvalidInput) -> None:
        """Show each fault at the fields that it names, calling them by their labels."""
        for fault in error.faults if isinstance(error, InvalidRequest) else [error]:
            message = with_labels(str(fault))
            names = dict.fromkeys(FIELD_NAMES.get(path) for path in fault.fields)
            for name in [name for name in names if name in self.fields] or [None]:
                self.add_error(name, message)

    def _controls(self) -> Iterator[tuple[str, Control]]:
        return ((name, field) for name, field in self.fields.items() if isinstance(field, Control))

    def _keep_unlisted(self, name: str, control: Control) -> None:
        """A value that is not among the options, such as a source since removed, must not vanish on the next save."""
        held = self[name].value() or []
        listed = {value for value, _ in control.widget.choices}
        control.offer([(value, value) for value in ([held] if isinstance(held, str) else held) if value not in listed])


def with_labels(message: str) -> str:
    """Calls a request's fields as the form does: `scheduling.max_run_duration` becomes “Time limit”."""
    return _PATH_IN_MESSAGE.sub(_label_of, message)


def _label_of(path: re.Match[str]) -> str:
    return f"“{CONTROLS[FIELD_NAMES[path[0]]].label}”" if path[0] in FIELD_NAMES else path[0]
