"""A number as people type it into a form."""

import re

from django.core.exceptions import ValidationError

_UNIT = re.compile(r"^\$|(?:gib|gb|g|/h)$")


def read_number(text: str) -> float:
    text = _UNIT.sub("", "".join(text.lower().split()))
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValidationError(
            f"{text} could mean {text.replace(',', '')} or {text.replace(',', '.')}. Type one of them."
        )
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValidationError("Enter a number, such as 8 or 0.5.") from None
