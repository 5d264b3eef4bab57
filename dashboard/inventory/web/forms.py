from pathlib import Path

from django import forms
from django.utils.text import slugify

from dashboard.base.names import NAME_PATTERN
from dashboard.base.refusals import Refusal
from dashboard.inventory import uploads
from dashboard.inventory.importing import can_replace, source_to_replace
from dashboard.inventory.models import Source
from dashboard.inventory.sources import check_name, free_name


class NameField(forms.CharField):
    """A source's name. The browser checks it too, since a page that comes back has lost its file."""

    widget = forms.TextInput({"pattern": NAME_PATTERN, "title": "Letters, digits, hyphens and underscores only."})

    def validate(self, value: str) -> None:
        super().validate(value)
        try:
            if value:
                check_name(value)
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal)) from None


class ImportForm(forms.Form):
    """Takes a file for the first preview, and after that the key of the kept `upload`."""

    replaces: Source | None = None

    file = forms.FileField(required=False, widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.xlsx,.json,.gz"}))
    upload = forms.UUIDField(required=False, widget=forms.HiddenInput)
    previewed = forms.CharField(required=False)
    sheet = forms.CharField(required=False, strip=False)
    source = NameField(
        label="Source name",
        required=False,
        help_text="Empty takes the file’s name. The name of an imported source replaces that source’s nodes.",
    )
    simulate = forms.BooleanField(
        label="Let these nodes take simulated machines",
        required=False,
        help_text="Otherwise they can only be searched. Nothing ever runs on imported nodes.",
    )
    prices = forms.BooleanField(
        label="This is a table of cloud prices",
        required=False,
        help_text="Its rows become offers. Connected cloud accounts take their prices from it.",
    )

    def clean(self) -> None:
        file, name = self.cleaned_data.get("file"), self.cleaned_data.get("source")
        if not file and not self.cleaned_data.get("upload"):
            if "file" not in self.errors:
                self.add_error("file", "Choose a file.")
            return
        if "source" in self.errors:
            return
        prices = self.cleaned_data["prices"]
        if not name:
            name = _name_for(
                uploads.kept_name(file) if file else uploads.find(self.cleaned_data["upload"]).name, prices
            )
            self.cleaned_data["source"] = self.fields["source"].widget.attrs["placeholder"] = name
        try:
            self.replaces = source_to_replace(name, simulate=self.cleaned_data["simulate"], prices=prices)
        except Refusal as refusal:
            self.add_error("source", str(refusal))


def _name_for(file_name: str, prices: bool) -> str:
    """Never that of a source which the file could not replace."""
    wish = slugify(Path(file_name.removesuffix(".gz")).stem)[:60] or "imported"
    return free_name(wish, (source for source in Source.objects.all() if not can_replace(source, prices=prices)))
