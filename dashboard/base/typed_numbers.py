"""A number as people type it into a form."""

import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

_UNIT = re.compile(r"^\$|(?:gib|gb|g|/h)$")


def read_number(text: str) -> float:
    text = _UNIT.sub("", "".join(text.lower().split()))
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValidationError(
            f"{text} could mean {text.replace(',', '')} or {text.replace(',', '.')}. Type one of them."
        )
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):  # here the commas can only part thousands
        text = text.replace(",", "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValidationError("Enter a number, such as 8 or 0.5.") from None


class NumberField(forms.Field):
    widget = forms.TextInput({"inputmode": "decimal"})

    def to_python(self, value: Any) -> float | None:
        return read_number(value) if value and value.strip() else None

    def prepare_value(self, value: Any) -> Any:
        return f"{value:.10g}" if isinstance(value, float) else value
