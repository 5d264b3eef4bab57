"""The timeline: who holds each node from now on, what stays empty, and how many GPUs will be free."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import inf
from typing import Literal, NamedTuple

import numpy as np

from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.node import Hold, Workload
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.foresight import comes_back
from scheduler_core.placement.fleet.free_until import obtainable_parts
from scheduler_core.placement.fleet.ledger import Free, end_of
from scheduler_core.placement.fleet.partial_sort import Key, first_rows
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.timeline import Timeline, load_of_hold, will_leave
from scheduler_core.placement.fleet.units import CARD, Floats, Ints, Mask
from scheduler_core.placement.fleet.usage import Entry, NodeView, gives_way, is_machine
from scheduler_core.reports.browse import SORTS
from scheduler_core.reports.node_filter import Selection
from scheduler_core.reports.totals import counted_rows, gpus_now_by_model

BarKind = Literal["running", "other", "planned", "booked", "maintenance"]
SHORTEST_STRETCH_S = 5 * 60


@dataclass(frozen=True, slots=True)
class Bar:
    """One holder of a node, for a span of time."""

    kind: BarKind
    work: Workload | Hold
    start: float | None  # None while a machine with no end is in the way
    end: float  # infinite for one that counts as staying
    gives_way: bool = False  # a spot machine, which a hold's start ends


class Stretch(NamedTuple):
    """A time in which these cards are wholly free. Without cards, one in which some CPU and memory are."""

    cards: tuple[int, ...]
    start: float
    end: float
    on_loan: bool  # kept for a machine whose start is unknown, so only a short time limit gets it


@dataclass(frozen=True, slots=True)
class Occupancy:
    view: NodeView
    bars: list[Bar]
    stretches: list[Stretch]


class FreeGpus(NamedTuple):
    label: str
    simulated: bool
    total: int
    steps: list[tuple[float, float]]  # each a time, and how many are free from then on


def host_rows(selection: Selection) -> Ints:
    """An offer has no capacity to hold."""
    rows: Ints = selection.rows[selection.fleet.number("offer")[selection.rows] == 0]
    return rows


def _in_the_plan(fleet: Fleet) -> Mask:
    """By row, whether one of our machines is there now or later."""
    marked: Mask = fleet.number("claims") > 0
    marked[fleet.rows(fleet.holding)] = True
    return marked


def in_order(fleet: Fleet, rows: Ints, limit: int, *, ours_first: bool) -> list[int]:
    """The first of them by name."""

    def name_rank(some: Ints) -> Floats:
        return SORTS["name"][0](FleetView(fleet, some))

    keys: list[Key] = [name_rank, fleet.number("id").take]
    if ours_first:
        keys.insert(0, (~_in_the_plan(fleet)).astype(float).take)
    ordered: list[int] = first_rows(rows, keys, limit).tolist()
    return ordered


def occupancy_of(fleet: Fleet, row: int, since: float, until: float, stopped: Collection[str] = ()) -> Occupancy:
    """What lies wholly outside that span is left out, and nothing is cut to it.

    `stopped` has the ids of our machines that hold only disk. A claim alone does not tell them from those of no size.
    """
    view = fleet.view_at(row)
    bars = [bar for bar in _bars(fleet, view) if bar.kind != "running" or bar.work.id not in stopped]
    stretches = [it for it in _stretches(fleet, view, bars) if it.start < until and since < it.end]
    return Occupancy(view, [bar for bar in bars if (bar.start or since) < until and since < bar.end], stretches)


def _bars(fleet: Fleet, view: NodeView) -> Iterator[Bar]:
    now, is_measured = fleet.now, not view.source.stale and view.node.status in ("up", "draining")
    for work in view.workloads:
        end = max(end_of(work), now + 1) if will_leave(work, now) else inf
        if work.id not in view.claim_ids:
            if is_measured and is_machine(work):
                yield Bar("other", work, now, end)  # no free stretch follows: its source has a queue of its own
            continue
        takers = (it for it in view.holds if not it.spot and set(it.cards) & set(work.cards)) if gives_way(work) else ()
        # Shares of one card may leave room for each other.
        taken = min((it.starts_at or inf for it in takers if it.gpus + work.gpus > 1), default=inf)
        yield Bar("planned" if work.reserved else "running", work, now, min(end, max(taken, now + 1)), taken < end)
    for hold in view.holds:
        yield Bar(hold.kind, hold, hold.starts_at, inf if hold.starts_at is None else end_of(hold))


def _takes_machines(fleet: Fleet, entry: Entry) -> bool:
    """Now, or after its maintenance."""
    return not fleet.source(entry.source).stale and (entry.node.status == "up" or comes_back(entry, fleet.now))


def _steps(timeline: Timeline) -> Iterator[tuple[float, Free | None]]:
    """What is free from each time on, or None during maintenance."""
    now = timeline.times[0]
    closed = [(max(window.starts_at or now, now), end_of(window)) for window in timeline.closed]
    frees, free = dict(zip(timeline.times, timeline.frees, strict=True)), timeline.frees[0]
    for at in sorted({*frees, *(start for start, _ in closed)}):
        free = frees.get(at, free)
        yield at, None if any(start <= at < end for start, end in closed) else free


def _spans(moments: Iterable[tuple[float, bool]]) -> Iterator[tuple[float, float]]:
    """Those in which something holds, given whether it does from each time on."""
    start = None
    for at, holds in (*moments, (inf, False)):
        if holds and start is None:
            start = at
        elif not holds and start is not None:
            yield start, at
            start = None


def _stretches(fleet: Fleet, view: NodeView, bars: list[Bar]) -> list[Stretch]:
    node = view.node
    if not _takes_machines(fleet, fleet.known_entry(view.id)) or (node.grid and node.grid.rented):
        return []
    timeline = fleet.timeline(view.id, False)
    steps = list(_steps(timeline))
    if not node.gpus:
        has_room = ((at, free is not None and min(free.sums[0], free.sums[1], free.sums[3]) > 0) for at, free in steps)
        return [Stretch((), *span, bool(timeline.undated)) for span in _spans(has_room)]
    unlent = timeline.frees[0].plus(load_of_hold(hold, len(node.gpus), -1) for hold in timeline.undated)
    lent_cards = {index for hold in timeline.undated for index in hold.cards}
    is_all_lent = bool(timeline.undated) and min(unlent.sums[:2]) <= 0
    parts = [(at, obtainable_parts(free, node) if free else [0] * len(node.gpus)) for at, free in steps]
    found = defaultdict[tuple[float, float, bool], list[int]](list)
    for index in range(len(node.gpus)):
        # The timeline of a standard request has no spot machines on it, but their cards are not empty.
        drawn = [(bar.start, bar.end) for bar in bars if bar.start is not None and index in bar.work.cards]
        for span in _spans((at, of_cards[index] == CARD) for at, of_cards in parts):
            for start, end in _without(span, drawn):
                if end - start >= SHORTEST_STRETCH_S:
                    found[start, end, is_all_lent or index in lent_cards].append(index)
    return [Stretch(tuple(cards), *span) for span, cards in found.items()]


def _without(span: tuple[float, float], taken: list[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    start, end = span
    for first, last in sorted(taken):
        if start < min(first, end):
            yield start, min(first, end)
        start = max(start, last)
    if start < end:
        yield start, end


def free_gpus_ahead(selection: Selection, until: float) -> list[FreeGpus]:
    """For each model, starting from what is obtainable now. Work with no end stays, and so does a spot machine."""
    fleet, changes = selection.fleet, defaultdict[tuple[str, bool], Counter[float]](Counter)
    for row in counted_rows(selection, np.flatnonzero(_in_the_plan(fleet))):
        entry = fleet.entries[row]
        if entry.node.gpus and _takes_machines(fleet, entry):
            simulated = fleet.source(entry.source).simulated
            for at, index, change in _card_changes(fleet, entry, until):
                changes[gpu_label(entry.node.gpus[index]), simulated][at] += change
    found = []
    for model in gpus_now_by_model(selection):
        by_time = changes[model.label, model.simulated]
        by_time[fleet.now] += round(model.gpus.obtainable * CARD)
        times = sorted(at for at, change in by_time.items() if change or at == fleet.now)
        free = (parts / CARD for parts in accumulate(by_time[at] for at in times))
        if known := model.gpus.total - round(model.gpus.unknown):
            found.append(FreeGpus(model.label, model.simulated, known, list(zip(times, free, strict=True))))
    return found


def _card_changes(fleet: Fleet, entry: Entry, until: float) -> Iterator[tuple[float, int, int]]:
    """Each a time, a card, and by how much its obtainable part then changes."""
    ledger, nothing = fleet.ledger(entry.id), [0] * len(entry.node.gpus)
    binding = [hold for hold in entry.holds if not hold.spot]
    if not (binding or ledger.ending):
        return
    before = obtainable_parts(ledger.free, entry.node) if entry.node.status == "up" else nothing
    for at, free in _steps(Timeline(ledger, fleet.now, binding, evicts=False, for_spot=False)):
        if at >= until:
            return
        parts = obtainable_parts(free, entry.node) if free else nothing
        yield from ((at, index, part - before[index]) for index, part in enumerate(parts) if part != before[index])
        before = parts
