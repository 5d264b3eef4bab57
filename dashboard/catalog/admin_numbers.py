"""Numbers in Django's admin, typed and shown as on the other pages."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db import models

from dashboard.base.templatetags.display import number
from dashboard.base.typed_numbers import NumberField

TYPED_NUMBERS: Any = {models.FloatField: {"form_class": NumberField}}


def figure(model: type[models.Model], field: str) -> Callable[[Any], str]:
    """A list's column, with 1,024 for 1024.0."""

    @admin.display(description=getattr(model, field).field.verbose_name, ordering=field)
    def shown(row: Any) -> str:
        return number(getattr(row, field), 3)

    return shown
