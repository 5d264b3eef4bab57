"""A waiting machine's start, as the rest of the plan has to see it."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from scheduler_core.model.node import Workload
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.timeline import Window
from scheduler_core.placement.rules.scope import window_of
from scheduler_core.placement.schedule import Match, Plan, Search, first_plan
from scheduler_core.planning.waiting import Held, Waiting

_FOR_GOOD = Window(0)


def where_promised(fleet: Fleet, search: Search, due: Sequence[Held]) -> Plan | None:
    (node_id, hold), (request, scope) = due[0], search
    if any(held.node_id != node_id for held in due):
        return None
    if hold.kind == "booked":  # what it asks of the capacity left beside it was met when it was accepted
        filters = request.filters.model_copy(update={"mru": None, "sru": None})
        request = request.model_copy(
            update={"filters": filters, "hints": request.hints.model_copy(update={"queries": None})}
        )
    on_node = replace(scope, node_id=node_id)
    on_cards = [Search(request, replace(on_node, cards=hold.cards))] if len(due) == 1 and hold.cards else []
    return first_plan(fleet, [*on_cards, Search(request, on_node)], len(due))


def claims_after(fleet: Fleet, waiting: Waiting, found: Plan, search: Search) -> dict[int, tuple[Workload, ...]]:
    """Of the nodes that it leaves and those that it goes to, where those that it evicts are now leaving."""
    earlier = {node_id for machine_id in waiting.names for node_id in fleet.hosts_of(machine_id)}
    victims = {victim for placement in found.placements for victim in placement.evicts}
    entries = list(map(fleet.known_entry, earlier.union(it.node_id for it in found.placements)))
    disks = {(entry.id, it.id): it.disk_gib for entry in entries for it in entry.claims if it.id in waiting.names}
    claims = {
        entry.id: tuple(
            replace(it, leaving=True) if it.id in victims else it for it in entry.claims if it.id not in waiting.names
        )
        for entry in entries
    }
    window = window_of(*search, fleet.now)
    for (machine_id, name), placement in zip(waiting.names.items(), found.placements, strict=True):
        claim = claim_for(placement, machine_id, search.request.hints.group or "", window)
        disk_gib = disks.get((placement.node_id, machine_id), claim.disk_gib)
        claims[placement.node_id] += (replace(claim, owner=waiting.owner, name=name, disk_gib=disk_gib),)
    return claims


def claim_for(placement: Match, claim_id: str, group: str = "", window: Window = _FOR_GOOD) -> Workload:
    held = placement.held
    return Workload(
        *(claim_id, "", "", held.cpus, held.memory_gib or 0, held.disk_gib or 0, held.gpus, placement.cards, group),
        reserved=bool(placement.awaits),
        spot=window.is_spot,
        keeps_disk=window.keeps_disk,
        since=window.start,
        ends_at=None if window.end == inf else window.end,
        notice_s=window.notice_s or 0,
    )
