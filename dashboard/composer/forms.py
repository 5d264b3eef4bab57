"""The request's form as the composer draws it: over a template, and with what a launch adds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.datastructures import MultiValueDict

from dashboard.accounts.models import Project
from dashboard.base.local_time import LocalTimeField
from dashboard.base.refusals import Invalid
from dashboard.base.typed_numbers import WholeNumberField
from dashboard.catalog.controls import Ticks
from dashboard.catalog.models import MachineTemplate, Size, generic_regions
from dashboard.catalog.request_form import CONTROLS, RequestForm, ShownSection
from dashboard.composer.draft import ENV, GPUS, LIMIT, OF_ONE_LAUNCH, SCRIPT, START, UNSENT_FIELDS, UNTIL, Draft
from dashboard.fleet.answers import scope_for
from dashboard.fleet.cache import current_fleet
from dashboard.machines.actions.launch import MAX_COUNT, with_deadline
from dashboard.machines.models import FURTHEST_BOOKING
from dashboard.machines.scheduling.booking import check_bookable
from dashboard.machines.scheduling.limits_ahead import LimitsAhead
from dashboard.machines.scheduling.privileges import projects_open_to
from dashboard.search.terms import Terms, terms_of
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.field_types import MAX_RUN_DAYS
from scheduler_core.model.requests.paths import flatten, nest
from scheduler_core.model.requests.resolve import Resolved
from scheduler_core.placement.schedule import Match, Scope
from scheduler_core.reports.choices import choices

_FIRST_FIELDS = (GPUS, "gpu_models", UNTIL)  # all that most launches need
_COUNT_RULE = f"Enter a whole number from 1 to {MAX_COUNT:,}."
_BOTH_GIVEN = "Give “Time limit” or “Until”, not both."
_PASSED = "That time has already passed. Choose a later one."
_NODE_RULE = "The link names no node by its id. Remove the chip."


class ShownField(forms.BoundField):
    form: "ComposerForm"

    def value(self) -> Any:
        shown = {name: texts for name, texts in self.form.draft.shown.items() if name not in UNSENT_FIELDS}
        if isinstance(self.field, Ticks):
            return shown.get(self.name, [])
        return self.field.widget.value_from_datadict(MultiValueDict(shown), {}, self.name)

    def css_classes(self, extra_classes: Any = None) -> str:
        draft = self.form.draft
        looks = {
            "is-locked": self.name in draft.base.locked,
            "is-fair": self.name in draft.following and self.name in draft.given,
            "is-blocking": self.name == self.form.blocking,
        }
        return " ".join(look for look, holds in looks.items() if holds)


class ComposerForm(RequestForm):
    """Checks what the user gave, and shows it with the template's values around it."""

    bound_field_class = ShownField
    blocking = ""  # the name of the field at which the last node drops out

    count = WholeNumberField(
        label="Machines",
        help_text="Together, or each as it fits.",
        required=False,
        min_value=1,
        max_value=MAX_COUNT,
        widget=forms.TextInput({"placeholder": "1", "inputmode": "numeric"}),
        error_messages=dict.fromkeys(["min_value", "max_value"], _COUNT_RULE),
    )
    project = forms.ChoiceField(
        help_text="The machine belongs to it.",
        required=False,
        error_messages={"invalid_choice": "You are not in that project. Choose one of yours."},
    )
    node = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=2**53,
        widget=forms.HiddenInput,
        error_messages=dict.fromkeys(["invalid", "min_value", "max_value"], _NODE_RULE),
    )
    starts_at = LocalTimeField(
        label=OF_ONE_LAUNCH[START], help_text="A later start, which is then promised.", required=False
    )
    until = LocalTimeField(label="Until", required=False)
    why = forms.CharField(label="Ask about a node", help_text="Its name, or part of it.", required=False)

    def __init__(self, draft: Draft, **options: Any) -> None:
        self.draft, self.projects = draft, projects_open_to(draft.user)
        super().__init__(MultiValueDict(draft.given | {"clear": [",".join(draft.cleared)]}), **options)
        self.fields["template"].wide = False
        self.fields[START].wide = self.fields[UNTIL].wide = True
        self["template"].help_text = "Fills in the form."
        if LIMIT in draft.base.texts and LIMIT not in draft.base.locked:
            self[LIMIT].help_text = "The template's. “Until” takes its place."
        for name in UNSENT_FIELDS:  # the browser keeps what was pasted when the form is redrawn
            self.fields[name].widget.attrs["hx-preserve"] = True
        if draft.base.env_names:
            self[ENV].help_text += f" The template sets {', '.join(draft.base.env_names)}."
        if draft.base.hides_script:
            choice = "" if SCRIPT in draft.base.locked else " unless you give one here"
            self[SCRIPT].help_text = f"The template has its own, which runs{choice}."
        # A link may change a locked field. That one stays open, so that it can be emptied.
        for name in draft.base.locked - draft.given.keys():
            self.fields[name].widget.attrs["disabled"] = True
        self._offer_projects()

    def sections(self) -> Iterator[ShownSection]:
        """All but the first fields."""
        first, *others = super().sections()
        yield first._replace(
            fields=[*first.fields, *(self[name] for name in ("count", "project") if name in self.fields)]
        )
        for section in others:
            fields = [field for field in section.fields if field.name not in _FIRST_FIELDS]
            yield section._replace(fields=[*fields, self[START]] if self[LIMIT] in fields else fields)

    def first_section(self) -> ShownSection:
        fields = [self[name] for name in _FIRST_FIELDS]
        return ShownSection("What you need", "", fields, folded=False, starts_open=False)

    @property
    def has_folded_error(self) -> bool:
        return any(field.errors for section in self.sections() for field in section.fields)

    def clean_starts_at(self) -> datetime | None:
        start = self.booked_from
        if start and start <= timezone.now():
            raise forms.ValidationError(_PASSED)
        if start and start > timezone.now() + FURTHEST_BOOKING:
            raise forms.ValidationError(f"That is more than {FURTHEST_BOOKING.days} days away. Choose an earlier time.")
        return start

    def clean_until(self) -> datetime | None:
        if (until := self.ends_at) is None:
            return None
        if UNTIL in self.draft.base.locked:
            raise forms.ValidationError(f"The template {self.draft.base.name} locks the time limit. Empty this field.")
        if LIMIT in self.draft.given:
            super().add_error(LIMIT, _BOTH_GIVEN)
            raise forms.ValidationError(_BOTH_GIVEN)
        if until <= timezone.now():
            raise forms.ValidationError(_PASSED)
        if (start := self.booked_from) and until <= start:
            raise forms.ValidationError("A booking must end after it starts.")
        if until > (start or timezone.now()) + timedelta(days=MAX_RUN_DAYS):
            when = "after its start" if start else "away"
            raise forms.ValidationError(f"That is more than {MAX_RUN_DAYS} days {when}. Choose an earlier time.")
        return until

    def resolve(self, document: dict[str, Any]) -> Resolved:
        resolved = super().resolve(self.with_end_as_limit(document))
        try:
            if self.booked_from and UNTIL not in self.errors:
                check_bookable(resolved.request)
        except Invalid as refusal:
            raise InvalidInput(str(refusal), *refusal.extra["fields"]) from None
        return resolved

    def add_error(self, field: str | None, error: Any) -> None:
        """An end time is checked as the limit that it amounts to, and what is wrong with that belongs beside it."""
        stands_in = field == LIMIT and UNTIL in self.draft.given and LIMIT not in self.draft.given
        super().add_error(UNTIL if stands_in else field, error)

    def with_end_as_limit(self, document: dict[str, Any]) -> dict[str, Any]:
        return with_deadline(document, self.ends_at, self.booked_from)

    @property
    def machines(self) -> int:
        return int(self.cleaned_data["count"] or 1)

    @property
    def leaves_the_choice(self) -> bool:
        """Whether Nodeyard picks the nodes. A booking that names none can be moved to another, should its own fail."""
        return self.machines > 1 or self.booked_from is not None

    @property
    def booked_from(self) -> datetime | None:
        start: datetime | None = self.cleaned_data.get(START)
        return start

    @property
    def ends_at(self) -> datetime | None:
        until: datetime | None = self.cleaned_data.get(UNTIL)
        return until

    @property
    def chosen_project(self) -> Project | None:
        name = self.cleaned_data.get("project")
        return next((project for project in self.projects if not name or project.name == name), None)

    @cached_property
    def scope(self) -> Scope:
        """For the very time that the launch would ask for."""
        scope = scope_for(self.draft.user, node_id=self.cleaned_data["node"], project=self.chosen_project)
        start, end = (moment.timestamp() if moment else None for moment in (self.booked_from, self.ends_at))
        return replace(scope, starts_at=start, ends_at=end, hosts_only=start is not None)

    @cached_property
    def limits(self) -> LimitsAhead | None:
        project, user = self.chosen_project, self.draft.user
        return LimitsAhead(project, user, self.booked_from) if project and user.may_launch else None

    def terms(self, placements: Sequence[Match], free_at: datetime | None = None) -> Terms:
        request, start, until = self.resolved.request, self.booked_from, self.ends_at
        if start and not until:  # a booking's end is fixed with its start
            until = start + timedelta(seconds=request.scheduling.max_run_duration or 0)
        return terms_of(self.resolved, placements, self.limits, until, start or free_at)

    def problems(self) -> list[tuple[str, str]]:
        """Each error once, with its field's label unless it names the field itself."""
        labels: dict[str, str] = {}
        for name, messages in self.errors.items():
            label = self[name].label if name in self.fields else ""
            for message in messages:
                labels.setdefault(message, "" if f"“{label}”" in message else label)
        return [(label, message) for message, label in labels.items()]

    def document_without_secrets(self) -> dict[str, Any]:
        secrets = {CONTROLS[name].path for name in UNSENT_FIELDS}
        return nest({path: value for path, value in flatten(self.document()).items() if path not in secrets})

    def _offer_projects(self) -> None:
        if len(self.projects) < 2:
            del self.fields["project"]
            return
        field, asked = self.fields["project"], self["project"].value()
        usual, *others = (project.name for project in self.projects)
        field.choices = [(usual if asked == usual else "", usual), *((name, name) for name in others)]


def form_choices() -> dict[str, Iterable[str | tuple[str, str]]]:
    """What the fields offer, from the inventory and the catalog."""
    with current_fleet() as fleet:
        found, sources, groups = choices(fleet), list(fleet.sources.values()), list(fleet.groups.values())
    labels = [f"{key}={value}" for key, values in found.labels.items() for value in values]
    return {
        "template": MachineTemplate.objects.values_list("name", flat=True),
        "sources": sorted((one.name, f"{one.name} (simulated)" if one.simulated else one.name) for one in sources),
        "group": [(group.id, f"{group.name} ({group.policy})") for group in groups],
        "gpu_models": sorted({*found.gpu_families, *found.gpu_labels}),
        "instance_gpu": found.gpu_families,
        "instance_type": [*Size.objects.values_list("name", flat=True), *found.instance_types],
        "region": sorted({*generic_regions(), *found.regions}),
        "country": found.countries,
        "city": found.cities,
        "target_cell": found.cells,
        "farm_name": found.farm_names,
        "kubernetes_node_selector": labels,
    }
