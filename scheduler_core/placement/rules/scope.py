"""Who is asking, and which nodes their launch may use."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from scheduler_core.lifecycle.idling import allows_idle_stop
from scheduler_core.lifecycle.progress import PREEMPTIBLE_LIMIT, has_fixed_limit, notice_of, stops_at_end
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.paths import PATHS
from scheduler_core.model.requests.request import Request, named_sources
from scheduler_core.model.requests.scheduling import is_spot
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.timeline import Window
from scheduler_core.placement.fleet.units import listed


@dataclass(frozen=True, slots=True)
class Scope:
    launch_only: bool = False  # otherwise nodes that this launch may not use match too, and rank last
    admin: bool = True
    node_id: int | None = None
    without_sources: frozenset[str] = frozenset()
    without_nodes: frozenset[int] = frozenset()
    evict: bool = True  # whether a standard request may count on the capacity of spot machines
    cards: tuple[int, ...] = ()  # with `node_id`: exactly these
    only_sources: frozenset[str] | None = None
    node_group: str | None = None
    holds_disk: bool = False  # the machine has its disk on the node already, and needs no more
    may_pay: bool = False  # as if the request named every paid source
    hosts_only: bool = False
    always_shares: bool = False  # GPUs bring their fair share on a source without default sizes too
    movers: frozenset[str] = frozenset()  # our machines that are being placed again, and so tie no server group
    # In Unix seconds. The request's own time limit counts from now unless these say otherwise.
    starts_at: float | None = None
    ends_at: float | None = None
    longest_run_s: float = inf

    def __post_init__(self) -> None:
        if self.cards and self.node_id is None:
            raise ValueError("Cards can be chosen only on a chosen node.")

    def is_open(self, source: SourceInfo) -> bool:
        among = self.only_sources is None or source.name in self.only_sources
        return among and source.name not in self.without_sources


ANYWHERE = Scope()


class Search(NamedTuple):
    request: Request
    scope: Scope


def window_of(request: Request, scope: Scope, now: float) -> Window:
    given, spot = request.scheduling, is_spot(request.scheduling)
    limit_s = PREEMPTIBLE_LIMIT.total_seconds() if has_fixed_limit(given) else given.max_run_duration or inf
    return Window(
        start=max(scope.starts_at or now, now),
        length_s=min(limit_s, scope.longest_run_s),
        ends_at=scope.ends_at,
        keeps_disk=stops_at_end(given.instance_termination_action),
        notice_s=notice_of(given).total_seconds() if spot else None,
    )


class LaunchRule(NamedTuple):
    path: str
    label: str
    allows: Callable[[SourceInfo], bool]
    obstacle: str  # what follows the source's name
    remedy: str = ""


PAID_RULE = "launch.paid"


def launch_rules(request: Request, scope: Scope, sources: Iterable[SourceInfo]) -> list[LaunchRule]:
    named = named_sources(request)

    def is_named(source: SourceInfo) -> bool:
        chosen = scope.may_pay or scope.node_id is not None
        return chosen or source.name.casefold() in named or source.kind == request.machine.cloud

    def is_meant(source: SourceInfo) -> bool:
        among = not named or source.name.casefold() in named
        return among and request.machine.cloud in (None, source.kind) and scope.is_open(source)

    return [
        *_abilities(request, scope),
        LaunchRule(
            PAID_RULE,
            "Free to use, or chosen by name",
            lambda source: not source.traits.paid or is_named(source),
            "costs money, so a launch must name that cloud, source or node",
        ),
        *_objections(request, filter(is_meant, sources)),
    ]


def _abilities(request: Request, scope: Scope) -> list[LaunchRule]:
    """What a source must be able to do, by its traits."""
    return [
        LaunchRule(
            "launch.source",
            "On a source that takes launches",
            lambda source: source.launchable,
            "can be searched, but takes no launches",
        ),
        LaunchRule(
            "launch.isolation",
            "Runs machines in isolation",
            lambda source: scope.admin or source.traits.isolated,
            "does not isolate machines, so only admins may launch on it",
        ),
        LaunchRule(
            "machine.image",
            "Can run an image",
            lambda source: source.traits.runs_images or not request.machine.image,
            "cannot run an image",
        ),
        LaunchRule(
            "scheduling.instance_termination_action",
            "Can stop a machine and keep its disk",
            lambda source: source.traits.can_stop or request.scheduling.instance_termination_action != "STOP",
            "cannot stop a machine, only delete it",
        ),
        LaunchRule(
            "scheduling.idle_timeout",
            "Can stop a machine that is idle",
            lambda source: allows_idle_stop(request, source),
            "cannot honour scheduling.idle_timeout, which needs a real machine that can be stopped",
            "Leave out scheduling.idle_timeout",
        ),
    ]


def _objections(request: Request, sources: Iterable[SourceInfo]) -> Iterator[LaunchRule]:
    """One rule for each thing that sources' own settings have against the request."""
    objectors: dict[tuple[str, str], set[str]] = {}
    for source in sources:
        try:
            if source.launchable and source.settings:
                source.settings.check_request(request)
        except InvalidInput as error:
            objectors.setdefault((next(iter(error.fields), "launch.request"), str(error)), set()).add(source.name)
    for (path, sentence), names in objectors.items():
        yield _objection(path, sentence.rstrip("."), names)


def _objection(path: str, sentence: str, names: set[str]) -> LaunchRule:
    sentence = sentence if path in sentence or path not in PATHS else f"{path}: {sentence}"
    label = f"Not on {listed(sorted(names))}: {sentence}"
    return LaunchRule(path, label, lambda it: it.name not in names, f"refuses this: {sentence}", f"Leave out {path}")
