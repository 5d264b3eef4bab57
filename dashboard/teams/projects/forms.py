from collections.abc import Callable
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator

from dashboard.accounts.models import Project, User
from dashboard.base.typed_numbers import NumberField
from dashboard.teams.projects.changes import DURATIONS, MAX_LIMIT, ahead_seconds, idle_seconds, lifetime_seconds
from scheduler_core.model.durations import duration_text
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import MONEY_UNITS, NO_UNITS, Units, as_number


class LimitField(NumberField):
    default_validators = [MinValueValidator(0), MaxValueValidator(MAX_LIMIT)]

    def __init__(self, label: str, help_text: str, units: Units = NO_UNITS) -> None:
        super().__init__(label=label, help_text=help_text, units=units, required=False)
        self.widget.attrs["placeholder"] = "No limit"


class ProjectForm(forms.Form):
    name = forms.CharField(max_length=63, help_text="Letters, digits, hyphens and underscores. It cannot change.")
    max_gpus = LimitField("GPUs for the project", "Waiting machines count too.")
    max_gpus_per_member = LimitField("GPUs for each member", "Admins who launch here are bound too.")
    monthly_budget_usd = LimitField(
        "Monthly budget, in dollars", "By the month in UTC. A host with no price is free.", MONEY_UNITS
    )
    max_lifetime_seconds = forms.CharField(
        label="Longest life of a machine",
        required=False,
        widget=forms.TextInput({"placeholder": "No limit"}),
        help_text="Such as 8h or 14d, from when it first ran, stopped or not.",
    )
    max_idle_seconds = forms.CharField(
        label="Longest idle time",
        required=False,
        widget=forms.TextInput({"placeholder": "No limit"}),
        help_text="Such as 4h. A machine is then stopped, and keeps its files.",
    )
    max_booking_ahead_seconds = forms.CharField(
        label="How far ahead to book",
        required=False,
        widget=forms.TextInput({"placeholder": "No limit"}),
        help_text="Such as 14d, up to a booking's start.",
    )
    max_booked_gpu_hours = LimitField("GPU-hours booked by each member", "In bookings that have yet to start.")
    templates_only = forms.BooleanField(
        label="Launch only from templates", required=False, help_text="What a template does not lock can still change."
    )
    members = forms.ModelMultipleChoiceField(
        User.objects.order_by("username"), required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, project: Project | None, data: Any = None) -> None:
        super().__init__(data)
        if project:
            del self.fields["name"]
            self.initial = forms.model_to_dict(project)
            for name in (f"{limit}_seconds" for limit in DURATIONS):
                self.initial[name] = self.initial[name] and duration_text(self.initial[name])

    def clean_max_lifetime_seconds(self) -> float | None:
        return self._seconds(self.cleaned_data["max_lifetime_seconds"], lifetime_seconds)

    def clean_max_idle_seconds(self) -> float | None:
        return self._seconds(self.cleaned_data["max_idle_seconds"], idle_seconds)

    def clean_max_booking_ahead_seconds(self) -> float | None:
        return self._seconds(self.cleaned_data["max_booking_ahead_seconds"], ahead_seconds)

    @staticmethod
    def _seconds(text: str, read: Callable[[str], float]) -> float | None:
        if as_number(text) is not None:  # it would be seconds
            raise forms.ValidationError(f"Add a unit, such as {text[:9]} h or {text[:9]} d.")
        try:
            return read(text) if text else None
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from error

    @property
    def limits(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name not in ("name", "members")}

    @property
    def usernames(self) -> list[str]:
        return [user.username for user in self.cleaned_data["members"]]
