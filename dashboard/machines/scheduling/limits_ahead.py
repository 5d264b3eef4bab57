"""What a project's limits will make of a launch, to be said before the click. The launch checks them again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from django.utils import timezone

from dashboard.accounts.models import Project, User
from dashboard.machines.models import Launch, Machine
from dashboard.machines.scheduling import limits
from dashboard.machines.scheduling.booking import check_booking_caps
from dashboard.machines.scheduling.project_uses import Counting, ProjectUses
from scheduler_core.model.requests.request import Request
from scheduler_core.placement.schedule import Match


@dataclass(frozen=True)
class LimitsAhead:
    """For one drawing of a page, in which the project's machines are read at most once."""

    project: Project
    user: User
    starts_at: datetime | None = None  # of a booking
    together: bool = True
    now: datetime = field(default_factory=timezone.now)

    @cached_property
    def _capacity(self) -> limits.RemainingQuota:
        with_queue = self.together and not self.starts_at
        return limits.RemainingQuota(ProjectUses(self.project, self.now), self.user, Counting(queue=with_queue))

    def refusal(self, request: Request, placements: Sequence[Match], ends_at: datetime | None) -> str:
        machine = Machine(launch=Launch(project=self.project), starts_at=self.starts_at, expires_at=ends_at)
        uses = [limits.Use.of(placement, ends_at, self.starts_at) for placement in placements]
        try:
            limits.check_template(self.project, request)
            if self.starts_at:  # only then, since a drawing that asks who its viewer is cannot be shared
                machine.launch.owner = self.user
                check_booking_caps([machine], sum(use.gpus for use in uses), self.now)
            limits.check_lifetime(machine, ends_at, self.starts_at or self.now)
            self._capacity.check(uses)
        except limits.OverLimit as refusal:
            return str(refusal)
        return ""
