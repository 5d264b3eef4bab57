"""What to say before a launch: how the machines end, what they cost until then, and whom they evict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol

from django.template.defaultfilters import pluralize
from django.utils import timezone

from dashboard.accounts.models import Project
from scheduler_core.lifecycle.idling import granted_idle_timeout
from scheduler_core.lifecycle.progress import Rules, has_fixed_limit
from scheduler_core.model.durations import HOUR, duration_text
from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.resolve import Resolved
from scheduler_core.model.requests.scheduling import TIME_LIMIT, derive_scheduling, is_spot
from scheduler_core.placement.fleet.usage import Amounts
from scheduler_core.placement.schedule import Match
from scheduler_core.planning.forecast import Forecast


class ProjectLimits(Protocol):
    """Of the project that a launch would go under."""

    @property
    def project(self) -> Project: ...

    @property
    def now(self) -> datetime: ...

    def refusal(self, request: Request, placements: Sequence[Match], ends_at: datetime | None) -> str: ...


@dataclass(frozen=True)
class EndingTerms:
    """Read from the same rules that the machine will run under."""

    limit_seconds: float | None
    until: datetime | None  # in place of the limit
    keeps_files: bool
    gives_way: bool

    @classmethod
    def of(cls, request: Request, can_stop: bool, until: datetime | None) -> "EndingTerms":
        derived = derive_scheduling(request, can_stop=can_stop)
        rules = Rules.of(derived, None)
        limit_seconds = rules.run_limit.total_seconds() if rules.run_limit and not until else None
        return cls(limit_seconds, until, rules.stops_at_end, is_spot(derived))

    def end_from(self, start: datetime) -> datetime | None:
        return start + timedelta(seconds=self.limit_seconds) if self.limit_seconds else self.until

    @property
    def length(self) -> str:
        if not self.limit_seconds:
            return ""
        return re.sub(r"^(\d+) d", lambda days: f"{days[1]} day{pluralize(days[1])}", duration_text(self.limit_seconds))


@dataclass(frozen=True)
class Purchase:
    """What a machine on a paid source turns out to be."""

    instance_type: str
    held: Amounts
    gpu_label: str
    image: str

    @classmethod
    def of(cls, request: Request, placement: Match) -> "Purchase":
        traits, cards = placement.source.traits, placement.cards
        card = placement.entry.node.gpus[cards[0]] if cards else None
        gpu_image = card and dict(traits.gpu_images).get(card.model, traits.default_gpu_image)
        image = request.machine.image or gpu_image or traits.default_image
        return cls(placement.instance_type, placement.held, gpu_label(card) if card else "", image)


@dataclass(frozen=True)
class Terms:
    endings: tuple[EndingTerms, ...]  # two, when only some of the sources can stop a machine
    usd_per_hour: float | None
    usd_in_all: float | None
    evicted: int
    is_delayed: bool  # until spot machines have left
    purchases: tuple[Purchase, ...]  # none unless the launch costs money
    lifetime_of: str  # the project whose max_lifetime is the time limit
    renews_locked_limit: bool  # the limit counts from each start, which its lock does not suggest
    idle_length: str  # after which an idle machine is stopped, if all of them are
    refusal: str  # by one of the project's limits, as things stand
    offer_id: int | None  # when all the machines are of one offer
    highest_usd_per_hour: float | None  # of one machine; None if a price that would be paid is unknown

    @property
    def shown(self) -> str:
        """For a button to send back: the offer and one machine's price. Empty for a launch that costs no money."""
        return f"{self.offer_id or ''}:{self.highest_usd_per_hour or ''}" if self.purchases else ""


def terms_of(
    resolved: Resolved,
    placements: Sequence[Match],
    limits: ProjectLimits | None,
    until: datetime | None = None,
    start: datetime | None = None,
) -> Terms:
    """For placements that take this launch. `start` is when it begins to run, if not now."""
    request, lifetime_of = resolved.request, ""
    if limits and (lifetime := limits.project.max_lifetime_seconds) and not (until or _has_time_limit(request)):
        bound = request.scheduling.model_copy(update={"max_run_duration": round(lifetime)})
        request, lifetime_of = request.model_copy(update={"scheduling": bound}), limits.project.name
    stoppable = sorted({placement.source.traits.can_stop for placement in placements}, reverse=True)
    endings = tuple(dict.fromkeys(EndingTerms.of(request, can_stop, until) for can_stop in stoppable))
    prices = [placement.usd_per_hour for placement in placements if placement.usd_per_hour is not None]
    usd_per_hour = sum(prices) if len(prices) == len(placements) else None
    seconds = (until - (start or timezone.now())).total_seconds() if until else endings[0].limit_seconds
    purchases = tuple(dict.fromkeys(Purchase.of(request, it) for it in placements if it.source.traits.paid))
    one_offer = len(purchases) == 1 and all(it.entry.node.kind == "offer" for it in placements)
    priced = all(it.usd_per_hour is not None for it in placements if it.source.traits.paid)
    most_idle = limits.project.max_idle_seconds if limits else None
    idle_seconds, *other = {granted_idle_timeout(request.scheduling, it.source, most_idle) for it in placements} or [
        None
    ]
    return Terms(
        endings,
        usd_per_hour,
        usd_in_all=usd_per_hour * seconds / HOUR if usd_per_hour and seconds and seconds > 0 else None,
        evicted=len({victim for placement in placements for victim in placement.evicts}),
        is_delayed=any(placement.awaits for placement in placements),
        purchases=purchases,
        lifetime_of=lifetime_of,
        renews_locked_limit=TIME_LIMIT in resolved.locked and stoppable[0] and not (until or lifetime_of),
        idle_length=duration_text(idle_seconds) if idle_seconds and not other else "",
        refusal=limits.refusal(request, placements, endings[0].end_from(limits.now)) if limits else "",
        offer_id=placements[0].node_id if one_offer else None,
        highest_usd_per_hour=max(prices, default=None) if priced else None,
    )


def _has_time_limit(request: Request) -> bool:
    return bool(request.scheduling.max_run_duration) or has_fixed_limit(request.scheduling)


def free_at(ahead: Forecast | None) -> datetime | None:
    """Never in the past: a machine that has just expired takes a moment to leave."""
    if ahead is None or ahead.at is None:
        return None
    return max(datetime.fromtimestamp(ahead.at, UTC), timezone.now())
