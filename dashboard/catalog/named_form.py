"""The admin's form for a row with a unique name."""

from typing import Any

from django import forms


class NamedForm(forms.ModelForm[Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if name := self.fields.get("name"):  # not when it is read-only
            name.error_messages["unique"] = "That name is taken."
