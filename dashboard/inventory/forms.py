import uuid
from pathlib import Path
from typing import Any

from django import forms
from django.utils.text import slugify
from pydantic.fields import FieldInfo

from dashboard.base.refusals import Refusal
from dashboard.base.typed_numbers import read_number
from dashboard.inventory.models import Source
from dashboard.inventory.sources import file_source_to_replace


class ImportForm(forms.Form):
    """Takes a file for the preview, and then the key of the kept `upload` for the import."""

    file = forms.FileField(required=False, widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.xlsx,.json"}))
    upload = forms.UUIDField(required=False, widget=forms.HiddenInput)
    source = forms.CharField(
        label="Source name",
        required=False,
        help_text="Empty takes the file’s name. The name of an imported source replaces that source’s nodes.",
    )
    simulate = forms.BooleanField(
        label="Let these nodes take simulated machines",
        required=False,
        help_text="Otherwise they can only be searched. Nothing ever runs on imported nodes.",
    )

    def clean(self) -> None:
        file, name = self.cleaned_data.get("file"), self.cleaned_data.get("source")
        if not file and not isinstance(self.cleaned_data.get("upload"), uuid.UUID):
            if "file" not in self.errors:
                self.add_error("file", "Choose a file.")
            return
        self.cleaned_data["source"] = name or (file and slugify(Path(file.name).stem)[:63]) or ""
        try:
            self.replaces = file_source_to_replace(self.cleaned_data["source"])
        except Refusal as refusal:
            self.add_error("source", str(refusal))


class SettingsForm(forms.Form):
    """A field for each setting of the source's kind."""

    allow_launch = forms.BooleanField(label="Allow launches here", required=False)

    def __init__(self, source: Source, data: Any = None) -> None:
        config = source.provider.config
        super().__init__(data, initial=config(**source.config).model_dump() | {"allow_launch": source.allow_launch})
        self.fields.update({name: _field_for(info) for name, info in config.model_fields.items()})

    def config(self) -> dict[str, Any]:
        """An emptied field goes back to its default."""
        settings = {name: value for name, value in self.cleaned_data.items() if name != "allow_launch"}
        return {name: None if value == "" else value for name, value in settings.items()}


class NumberField(forms.Field):
    widget = forms.TextInput({"inputmode": "decimal"})

    def to_python(self, value: Any) -> float | None:
        return read_number(value) if value and value.strip() else None

    def prepare_value(self, value: Any) -> Any:
        return f"{value:g}" if isinstance(value, float) else value


def _field_for(info: FieldInfo) -> forms.Field:
    kinds: dict[Any, type[forms.Field]] = {bool: forms.BooleanField, int: forms.IntegerField, float: NumberField}
    return kinds.get(info.annotation, forms.CharField)(
        label=info.title, help_text=info.description or "", required=False
    )
