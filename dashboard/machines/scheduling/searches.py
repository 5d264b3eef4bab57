"""What to ask the engine for a machine, which depends on whether it already has a disk somewhere."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import ceil, inf

from dashboard.fleet.answers import restricted_sources, scope_for
from dashboard.machines.held_claims import PARTS
from dashboard.machines.models import Holding, Launch, Machine
from scheduler_core.lifecycle.states import State
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import NODE_GROUP_KEY, Tenancy
from scheduler_core.model.requests.request import Filters, Hints, MachineOptions, NodeAffinity, Request, Scheduling
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.schedule import Scope, Search, count_matches, schedule

_NAMING_FIELDS = ("name", "machine_id", "metadata")
_CARD_FILTERS = ("gpu_vendor_name", "gpu_vendor_id", "gpu_device_name", "gpu_device_id", "gpu_available")


class Scopes:
    """Where owners may launch, read once for all the machines of a plan or a list."""

    def __init__(self) -> None:
        self._restricted = cache(restricted_sources)

    def of(self, launch: Launch) -> Scope:
        scope = scope_for(launch.owner, launch_only=True, project=launch.project, restricted=self._restricted)
        return replace(scope, admin=scope.admin and launch.owner_was_admin)


def searches_for(fleet: Fleet, machine: Machine, scopes: Scopes | None = None) -> list[Search]:
    """In order of preference. The last is the widest."""
    launch = machine.launch
    scope = for_its_time((scopes or Scopes()).of(launch), machine, fleet.now)
    if machine.holding == Holding.NOTHING or machine.node_id is None:
        first = _first_place(fleet, machine, scope)
        if machine.is_booked and machine.refused_by:  # its time is kept for it, so those nodes are asked again, last
            return [first, first._replace(scope=replace(first.scope, without_nodes=frozenset()))]
        return [first]
    scope = replace(scope, movers=frozenset({str(machine.id)}))
    source, entry = fleet.source(machine.source_name), fleet.entry(machine.node_id)
    tenancy = entry.node.tenancy if entry else None
    shape = machine.instance_type if source.traits.shapes else None
    is_offer = entry is not None and entry.node.kind == "offer"
    at_home = replace(scope, node_id=machine.node_id, holds_disk=True)
    home = _on_old_cards_if_free(fleet, machine, Search(_at_home(machine, tenancy, shape, is_offer), at_home))
    if not source.traits.moves or (tenancy and tenancy.minimal_servers):
        return [home]
    movers = frozenset(name for name, info in fleet.sources.items() if info.traits.moves)
    anywhere = replace(scope, only_sources=movers, node_group=tenancy.group if tenancy else None)
    request = launch.request.model_copy(update={"resources": machine.asked_resources})
    return [home, Search(_without_departed(fleet, request, keep_same_hosts=False), anywhere)]


def for_its_time(scope: Scope, machine: Machine, now: float) -> Scope:
    """Of the run that it is about to have."""
    limit, lifetime_s = machine.rules.run_limit, machine.launch.project.max_lifetime_seconds or inf
    length_s = limit.total_seconds() if limit else inf
    ends_at = machine.expires_at.timestamp() if machine.expires_at else None
    if (
        machine.first_ran_at
        and not ends_at
        and (last := machine.first_ran_at.timestamp() + lifetime_s) < now + length_s
    ):
        ends_at = last
    scope = replace(scope, ends_at=ends_at, longest_run_s=min(length_s, lifetime_s))
    if machine.is_booked and machine.starts_at:
        return replace(scope, starts_at=machine.starts_at.timestamp(), hosts_only=True)
    return scope


def searches_off_its_node(fleet: Fleet, machine: Machine, others: Iterable[Machine], scopes: Scopes) -> list[Search]:
    """For one that a drain or a failure has put out of its place, with the `others` to whom that has happened."""
    *home, (request, scope) = searches_for(fleet, machine, scopes)
    if not home:
        return [Search(request, scope)]
    left_there = (one for one in others if fleet.hosts_of(str(one.id)) == {machine.node_id})
    party = _stays_with(fleet, machine, left_there)
    scope = replace(scope, movers=frozenset(str(one.id) for one in party))
    if machine.state != State.WAITING:  # it runs on meanwhile, so nobody need give way to it
        home, scope = [], replace(scope, evict=False, without_nodes=frozenset({machine.node_id or 0}))
    return [*home, *filter(None, [_with_capacity_for(fleet, Search(request, scope), party)])]


def _on_old_cards_if_free(fleet: Fleet, machine: Machine, search: Search) -> Search:
    """On those a container starts as it is, and on others it must first be copied."""
    cards = tuple(machine.card_indexes[: ceil(search.request.resources.gpus or 0)])
    on_them = replace(search.scope, cards=cards)
    with suppress(InvalidInput):  # the search itself will say so
        if cards and not machine.simulated and count_matches(fleet, search.request, replace(on_them, evict=False)):
            return Search(search.request, on_them)
    return search


def first_search(fleet: Fleet, machine: Machine) -> Search:
    """As it was launched, before any node refused it."""
    return _first_place(fleet, Machine(launch=machine.launch), Scopes().of(machine.launch))


def sources_like(fleet: Fleet, machine: Machine) -> frozenset[str]:
    """The real ones for a real machine, and otherwise the simulated ones."""
    return frozenset(name for name, info in fleet.sources.items() if info.simulated == machine.simulated)


def likeness_of(machine: Machine, count: int) -> str | None:
    """Equal for requests that get the same answer. None for a machine with a past, which is like no other."""
    launch = machine.launch
    if machine.node_id is not None or machine.refused_by or not launch.may_wait:
        return None
    asked = {part: value for part, value in launch.document.items() if part != "machine"}
    unnamed = {key: value for key, value in launch.document.get("machine", {}).items() if key not in _NAMING_FIELDS}
    who = launch.owner_id, launch.owner_was_admin, launch.project_id
    where_and_when = launch.pinned_node_id, launch.only_sources, machine.starts_at, machine.expires_at
    return repr((asked, unnamed, count, who, where_and_when))


def _stays_with(fleet: Fleet, machine: Machine, others: Iterable[Machine]) -> list[Machine]:
    """The machine, and those of the others that an affinity group ties to it."""
    group_id = machine.launch.request.hints.group
    if (group := fleet.groups.get(group_id or "")) is None or group.policy != "affinity":
        return [machine]
    return [machine, *(one for one in others if one != machine and one.launch.request.hints.group == group_id)]


def _with_capacity_for(fleet: Fleet, search: Search, machines: Sequence[Machine]) -> Search | None:
    """The search narrowed to a node that takes all of them, since the rest can only follow the first."""
    if len(machines) == 1:
        return search
    total = {part: sum(machine.resources[part] for machine in machines) or None for part in PARTS}
    total["gpus"] = total["gpus"] and ceil(total["gpus"])
    summed = search.request.model_copy(update={"resources": search.request.resources.model_copy(update=total)})
    best = schedule(fleet, summed, replace(search.scope, evict=False), limit=1).matches
    return Search(search.request, replace(search.scope, node_id=best[0].node_id)) if best else None


def _first_place(fleet: Fleet, machine: Machine, scope: Scope) -> Search:
    scope = replace(scope, node_id=machine.launch.pinned_node_id, without_nodes=frozenset(machine.refused_by))
    if (granting := machine.launch.only_sources) is not None:
        scope = replace(scope, only_sources=frozenset(granting))
    if machine.refused_by:
        # A real launch that was refused must not end as a simulated machine that looks like success.
        alike = sources_like(fleet, machine)
        scope = replace(scope, only_sources=alike if granting is None else alike & set(granting))
    return Search(_without_departed(fleet, machine.launch.request, keep_same_hosts=True), scope)


def _at_home(machine: Machine, tenancy: Tenancy | None, shape: str | None, is_offer: bool) -> Request:
    """The node was chosen, and the disk is still held. Only the rest of its capacity and its server group matter."""
    asked, resources = machine.launch.request, machine.asked_resources
    amounts = {part: getattr(resources, part) or machine.resources[part] or None for part in PARTS}
    resources = resources.model_copy(update=amounts | {"disk_gib": None})
    of_cards = {name: getattr(asked.filters, name) for name in _CARD_FILTERS if resources.gpus}
    if is_offer:  # it gets the cards that it had, whatever they are called now
        resources, of_cards = resources.model_copy(update={"gpu_models": None, "gpu_memory_gib": None}), {}
    kept = asked.scheduling.model_dump(include={"preemptible", "provisioning_model", "min_node_cpus", "notice"})
    # Its files are there, whatever node group has taken the node since.
    own_group = [NodeAffinity(key=NODE_GROUP_KEY, operator="IN", values=[tenancy.group])] if tenancy else None
    scheduling = Scheduling.model_construct(**kept, node_affinities=own_group)
    return Request(
        resources=resources,
        filters=Filters(**of_cards),
        scheduling=scheduling,
        hints=Hints(group=asked.hints.group),
        machine=MachineOptions(instance_type=shape),
        policy=asked.policy,
    )


def _without_departed(fleet: Fleet, request: Request, *, keep_same_hosts: bool) -> Request:
    """Work that a hint names may have ended since. A machine that was to join it waits on, and says so."""
    hints = request.hints
    same, different = (
        [one for one in ids or () if fleet.hosts_of(one)] for ids in (hints.same_hosts, hints.different_hosts)
    )
    update = {
        "same_hosts": same or (hints.same_hosts if keep_same_hosts else None),
        "different_hosts": different or None,
    }
    return request.model_copy(update={"hints": hints.model_copy(update=update)})
