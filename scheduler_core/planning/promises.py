"""Whether what was promised in an earlier plan still holds, and if not, why."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from scheduler_core.model.gpu_names import gpu_label, gpu_memory_gib
from scheduler_core.model.node import Hold, Node, Workload
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.foresight import comes_back
from scheduler_core.placement.fleet.ledger import end_of
from scheduler_core.placement.fleet.timeline import LATEST_LEAVING_S, Window
from scheduler_core.planning.board import Board
from scheduler_core.planning.candidates import Candidates
from scheduler_core.planning.waiting import Held

RUNS_LATE = "A machine before it is ending later than planned."
LARGEST_CUT = 0.25  # the share of its time limit that a late start gives up to keep its place


def seat(fleet: Fleet, board: Board, candidates: Candidates, held: Sequence[Held], window: Window) -> list[Held]:
    """Put all of them back on the board for this window, or none."""
    seated: list[Held] = []
    ends_at = None if window.end == inf else window.end
    for node_id, was in held:
        starts_at = was.starts_at if was.kind == "booked" else window.start
        is_same = (starts_at, ends_at) == (was.starts_at, was.ends_at)
        hold = was if is_same else replace(was, starts_at=starts_at, ends_at=ends_at)
        if _lost_node(fleet, candidates, node_id, hold) or not board.timeline(node_id).has_room_for(hold, window):
            board.lift(seated)
            return []
        seated.append(Held(node_id, hold))
        board.add(seated[-1:])
    return seated


def seat_soon_after(
    fleet: Fleet, board: Board, candidates: Candidates, held: Sequence[Held], window: Window
) -> list[Held]:
    """A machine that starts or stops slowly pushes those behind it along, and none loses its place to a later one."""
    times = {time for node_id, _ in held for time in board.timeline(node_id).times}
    last = min(window.start + LATEST_LEAVING_S, window.ends_at or inf)
    starts = sorted(time for time in times if window.start < time < last)
    windows = list(map(window.at, starts))
    # A booking or maintenance right after it cannot be pushed. It then keeps its end, and loses what it is late.
    if window.ends_at is None and (end := held[0].hold.ends_at):
        shortest_s = window.length_s - min(window.length_s * LARGEST_CUT, LATEST_LEAVING_S)
        windows += [window._replace(start=at, ends_at=end) for at in (window.start, *starts) if end - at >= shortest_s]
    return next(filter(None, (seat(fleet, board, candidates, held, then) for then in windows)), [])


def cut_end(held: Sequence[Held], window: Window) -> float | None:
    """Where `seat_soon_after` has cut it short."""
    first = held[0].hold if held else None
    if first is None or first.starts_at is None or first.ends_at is None:
        return None
    return first.ends_at if first.ends_at < window.at(first.starts_at).end else None


def is_as_good(fleet: Fleet, one: Held, other: Held) -> bool:
    """Whether it has the same sort of cards, and costs no more."""
    nodes = [fleet.known_entry(it.node_id).node for it in (one, other)]
    cards = [
        {(gpu_label(node.gpus[at]), gpu_memory_gib(node.gpus[at])) for at in it.hold.cards if at < len(node.gpus)}
        for node, it in zip(nodes, (one, other), strict=True)
    ]
    prices = [(node.usd_per_hour or 0) / ((len(node.gpus) if one.hold.cards else node.cpus) or 1) for node in nodes]
    return cards[0] == cards[1] and prices[0] <= prices[1]


def why_broken(fleet: Fleet, board: Board, candidates: Candidates, held: Sequence[Held], window: Window) -> str:
    for node_id, hold in held:
        entry, timeline = fleet.known_entry(node_id), board.timeline(node_id)
        if cause := _lost_node(fleet, candidates, node_id, hold):
            return cause
        if timeline.maintenance_in(window):
            return due_for_maintenance(entry.node)
        if not timeline.has_room_for(hold, window):
            return _taken_by(fleet, board, node_id, hold, window)
    return "There is no longer capacity for all its machines."


def due_for_maintenance(node: Node) -> str:
    return f"{node.name} is due for maintenance."


def _lost_node(fleet: Fleet, candidates: Candidates, node_id: int, hold: Hold) -> str:
    """A reading that is overdue is no sign that a node has failed."""
    entry = fleet.known_entry(node_id)
    node = entry.node
    if node.status != "up" and not comes_back(entry, fleet.now):
        return f"{node.name} is {'on standby' if node.status == 'standby' else node.status}."
    if not set(hold.cards) <= set(candidates.thresholds(node_id).cards):
        return f"A GPU that was kept for it on {node.name} is out of service."
    return "" if candidates.suits(node_id) else f"{node.name} no longer takes it."


def _taken_by(fleet: Fleet, board: Board, node_id: int, hold: Hold, window: Window) -> str:
    entry = fleet.ledger(node_id).entry
    bookings = [it for it in board.holds_on(node_id) if it.kind == "booked" and (it.starts_at or 0) < window.end]
    rivals: list[tuple[Workload | Hold, str]] = [
        *(
            (it, f"Work that was not launched here has taken its place on {entry.node.name}.")
            for it in entry.node.workloads
        ),
        *((it, f"{it.name} of {it.owner} stays on {entry.node.name} longer than planned.") for it in entry.claims),
        *((it, f"A booking of {it.owner} needs its place on {entry.node.name}.") for it in bookings),
    ]
    in_the_way = [(it, cause) for it, cause in rivals if end_of(it) > window.start or end_of(it) < fleet.now]
    on_its_cards = [cause for it, cause in in_the_way if set(it.cards) & set(hold.cards)]
    return next(iter(on_its_cards), f"Less is free on {entry.node.name} than was counted on.")
