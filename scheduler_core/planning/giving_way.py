"""Spot machines on lent capacity get their notice ahead, so that they have left when a hold begins."""

from collections.abc import Iterator

from scheduler_core.model.requests.field_types import MAX_NOTICE_SECONDS
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.ledger import end_of
from scheduler_core.placement.fleet.timeline import STOPPING_S, Window, has_room
from scheduler_core.planning.board import Board
from scheduler_core.planning.candidates import Candidates
from scheduler_core.planning.promises import is_as_good
from scheduler_core.planning.slots import seated_on
from scheduler_core.planning.waiting import Held

_MOST_NODES_TRIED = 200


def step_aside(board: Board, candidates: Candidates, held: Held) -> Held:
    """Before a spot machine gets notice for a hold, that moves to idle capacity which is as good, if there is any."""
    (node_id, hold), fleet = held, candidates.fleet
    is_near = hold.starts_at is not None and hold.starts_at <= fleet.now + MAX_NOTICE_SECONDS + STOPPING_S
    if not is_near or node_id not in fleet.yielding:
        return held
    window = candidates.window()._replace(start=max(hold.starts_at or 0, fleet.now), ends_at=hold.ends_at)
    board.lift([held])
    if not board.timeline(node_id, for_spot=True).has_room_for(hold, window):
        others = [] if candidates.heeds_company else candidates.soonest_first(1)[:_MOST_NODES_TRIED]
        nodes = [node_id, *(at for _, at in others if candidates.tier(at) == candidates.tier(node_id))]
        tried = (
            (at, seated_on(board.timeline(at, for_spot=True), candidates.thresholds(at), hold, window)) for at in nodes
        )
        moves = (Held(at, moved) for at, moved in tried if moved)
        held = next((it for it in moves if is_as_good(fleet, it, held)), held)
    board.add([held])
    return held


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
