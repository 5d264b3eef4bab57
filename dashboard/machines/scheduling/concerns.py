"""Which changes concern which waiting machines, so that the queue plans again only those that a change can affect.

Each plan leaves on a machine's row the names of its concerns, and on the QueueState how each of them then stood.
Machines that compete for a source or for a project's limits are always planned together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet, Value
from django.db.models.functions import Concat

from dashboard.accounts.models import Project, User
from dashboard.base.compiled import compiled
from dashboard.base.fingerprints import fingerprint
from dashboard.inventory.models import FleetState, Hold, Node, Source
from dashboard.machines.models import Launch, Machine, MachineQuerySet, QueueState
from dashboard.machines.scheduling.limits import has_sums_to_keep
from dashboard.machines.scheduling.project_uses import digest_of_uses
from scheduler_core.planning.reach import Reach

# These are followed by a source's name or a row's id.
CLAIMS, READINGS, LIMITS, PROJECT, OWNER = "claims:", "readings:", "limits:", "project:", "owner:"
EVERYTHING = "everything"  # concerns all who wait: the sources' settings and health, server groups and regions
DRIFT = "drift"  # likewise: estimates and figures age
ANY_CHANGE = "any"  # to a node
NEW = "new"  # no pass of the queue has seen it yet
FULL_LINE = "line"  # it would have capacity kept for it, but for MOST_IN_LINE
NOTHING = "nothing"  # it is in no plan at present
_COMPETED_FOR = (CLAIMS, LIMITS)


def concerns_of(launch: Launch, reach: Reach) -> set[str]:
    project = launch.project
    concerns = {f"{OWNER}{launch.owner_id}", f"{PROJECT}{project.pk}"}
    concerns |= {CLAIMS + name for name in reach.by_claims} | {READINGS + name for name in reach.by_readings}
    if has_sums_to_keep(project):
        concerns.add(f"{LIMITS}{project.pk}")
    return concerns | {ANY_CHANGE} if reach.heeds_all_claims else concerns


def as_stored(concerns: Iterable[str]) -> str:
    return " ".join(sorted(concerns))


def on_draining_nodes() -> MachineQuerySet:
    draining = Node.objects.filter(draining=True)
    return Machine.objects.filter(node_id__in=draining, simulated=True).if_active()


def stored_concerns() -> set[str]:
    """Of all that the queue looks after, as on their rows: empty where a machine has changed since it was planned."""
    return {text for (text,) in _concerns_on_rows()}


@compiled
def _concerns_on_rows() -> QuerySet[Machine, tuple[str]]:
    waiting = Machine.objects.waiting().order_by().values_list("concerns")
    leaving = Machine.objects.under_notice().values_list(Concat(Value(CLAIMS), "source_name"))
    moving = on_draining_nodes().values_list(Value(ANY_CHANGE))
    return waiting.union(leaving, moving)


@dataclass(frozen=True)
class News:
    """What has happened since the last pass."""

    marks: dict[str, str]  # how each concern stands now
    affected: set[str] | None  # some of `stored_concerns`, or None for the whole queue


def news_for(stored: Collection[str], last: QueueState, fleet: FleetState, now: datetime) -> News:
    groups = {text: set(text.split()) for text in stored}
    concerns = set().union(*groups.values())
    sources = list(Source.objects.defer("warnings", "progress"))
    marks = _marks_of_sources(sources, fleet, now) | _marks_of_people(concerns) | _marks_of_projects(concerns)
    if FULL_LINE in concerns:
        marks[FULL_LINE] = _length_of_line()
    changed = {name for name, mark in marks.items() if last.marks.get(name) != mark}
    changed |= {name for name, at in last.due.items() if at <= now.timestamp()}
    if (
        "" in groups or changed & {EVERYTHING, DRIFT} or last.planned_at > now.timestamp()
    ):  # the clock has been set back
        return News(marks, None)
    if fleet.revision > last.revision:
        changed |= _changed_nodes({source.pk: source.name for source in sources}, last.revision)
    if any(name.startswith((CLAIMS, READINGS)) for name in changed):
        changed.add(ANY_CHANGE)
    if FULL_LINE in concerns and (changed | {NEW}) & concerns:
        changed.add(FULL_LINE)
    return News(marks, _with_rivals(groups, changed | {NEW}))


def _with_rivals(groups: Mapping[str, set[str]], changed: set[str]) -> set[str]:
    affected = set[str]()
    while more := {text for text, concerns in groups.items() if text not in affected and concerns & changed}:
        affected |= more
        changed |= {name for text in more for name in groups[text] if name.startswith(_COMPETED_FOR)}
    return affected


def _changed_nodes(source_names: Mapping[int, str], since_revision: int) -> set[str]:
    nodes = Node.objects.order_by()
    claimed = nodes.filter(claims_revision__gt=since_revision).values_list(Value(CLAIMS), "source")
    overlaid = nodes.filter(overlay_revision__gt=since_revision).values_list(Value(READINGS), "source")
    return {sort + source_names[pk] for sort, pk in claimed.union(overlaid) if pk in source_names}


def _length_of_line() -> str:
    spots = [spot for *_, spot in Hold.objects.filter(kind="planned").values_list("owner", "since", "spot").distinct()]
    return f"{len(spots)}, of which {sum(spots)} spot"


def _marks_of_sources(sources: Collection[Source], fleet: FleetState, now: datetime) -> dict[str, str]:
    settings = [
        (it.pk, it.name, it.config, it.encrypted_secrets, it.declared_traits, it.allow_launch, it.simulated)
        for it in sources
    ]
    health = [(it.is_stale(now), bool(it.error)) for it in sources]
    given_to = sorted(Source.projects.through.objects.values_list("source", "project"))
    marks = {READINGS + source.name: str(source.published_number) for source in sources}
    return marks | {EVERYTHING: fingerprint((settings, health, given_to, fleet.groups_revision))}


def _marks_of_people(concerns: Collection[str]) -> dict[str, str]:
    rows = defaultdict[int, set[Any]](set)
    owners = User.objects.filter(pk__in=_ids(OWNER, concerns))
    for pk, *facts in owners.values_list("pk", "username", "role", "is_active", "projects"):
        rows[pk].add(repr(facts))
    return {f"{OWNER}{pk}": fingerprint(facts) for pk, facts in rows.items()}


def _marks_of_projects(concerns: Collection[str]) -> dict[str, str]:
    marks = {}
    for project in Project._base_manager.filter(pk__in=_ids(PROJECT, concerns)):
        marks[f"{PROJECT}{project.pk}"] = fingerprint([getattr(project, it.attname) for it in Project._meta.fields])
        if (limits := f"{LIMITS}{project.pk}") in concerns:
            marks[limits] = digest_of_uses(project)
    return marks


def _ids(sort: str, concerns: Iterable[str]) -> list[int]:
    return [int(name.removeprefix(sort)) for name in concerns if name.startswith(sort)]
