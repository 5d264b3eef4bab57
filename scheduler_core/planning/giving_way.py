"""Spot machines on lent capacity get their notice ahead, so that they have left when a hold begins."""

from collections.abc import Iterator

from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.ledger import end_of
from scheduler_core.placement.fleet.timeline import STOPPING_S, Window, has_room


def notices_due(fleet: Fleet) -> dict[str, float]:
    """By id, the spot machines that are in a hold's way, and when each must be told. The oldest are spared."""
    return dict(due for node_id in fleet.holding & fleet.yielding for due in _on_node(fleet, node_id))


def _on_node(fleet: Fleet, node_id: int) -> Iterator[tuple[str, float]]:
    timeline, holds = fleet.timeline(node_id, False), fleet.known_entry(node_id).holds
    staying = sorted(timeline.given_way, key=lambda load: (load.claim.leaving, load.claim.since))
    starts = {it.starts_at for it in holds if it.starts_at is not None and it.kind != "maintenance" and not it.spot}
    for start in sorted(starts):
        free, spared = timeline.free_during(Window(max(start, fleet.now), 0)), []
        # One that has its notice ends before the hold only because of it.
        for load in (load for load in staying if end_of(load.claim) > start or load.claim.leaving):
            if has_room(free, load):
                free = free.minus(load)
                spared.append(load)
            else:
                yield load.claim.id, start - load.claim.notice_s - STOPPING_S
        staying = spared
