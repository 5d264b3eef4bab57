"""The fleet as a request sees it for its own window of time. Only nodes with holds need this second look.

A start in the future also takes away the machines that have ended by then. The request is then tried by the same
requirements as on any other fleet.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from math import inf

import numpy as np

from scheduler_core.model.node import Hold, Workload
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.columns import CATEGORICAL_COLUMNS, NUMBER_COLUMNS, numbers_of
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.ledger import Free, Ledger, end_of
from scheduler_core.placement.fleet.timeline import Window, will_leave
from scheduler_core.placement.fleet.units import Floats
from scheduler_core.placement.fleet.usage import NOTHING_KEPT, Entry, Kept, usage_of, workloads_of

EVER = inf  # as a start: once all our running machines have gone, whether they have an end or not
_KEPT_VIEWS = 8


def during(fleet: Fleet, window: Window) -> Fleet:
    """Good until the fleet changes."""
    if not fleet.holding and window.start <= fleet.now:
        return fleet
    if window not in fleet.views:
        if len(fleet.views) >= _KEPT_VIEWS:
            fleet.views.clear()
        seen = [(entry, _as_seen(fleet, entry, window)) for entry in _concerned(fleet, window)]
        view = fleet.views[window] = Supposed(fleet, [after for before, after in seen if after is not before])
        view.closed = {entry.id: hold for entry, _ in seen if (hold := _maintenance_in(fleet, entry, window))}
        if window.start > fleet.now:  # whoever would give way by then is gone from it already
            view.yielding = set()
    fleet.views[window].demand = fleet.demand
    return fleet.views[window]


def comes_back(entry: Entry, now: float) -> bool:
    """Whether it is drained only for a maintenance window, at whose end it takes machines again."""
    under_way = (hold.kind == "maintenance" and (hold.starts_at or 0) <= now for hold in entry.holds)
    return entry.node.status == "draining" and any(under_way)


def _concerned(fleet: Fleet, window: Window) -> Iterator[Entry]:
    rows = fleet.rows(fleet.holding)
    if window.start > fleet.now:
        rows = np.union1d(rows, np.flatnonzero((fleet.number("claims") > 0) & (fleet.number("offer") == 0)))
    return (fleet.entries[row] for row in rows.tolist())


def _maintenance_in(fleet: Fleet, entry: Entry, window: Window) -> Hold | None:
    is_dated = entry.holds and window.start < EVER
    return fleet.timeline(entry.id, window.is_spot).maintenance_in(window) if is_dated else None


def _as_seen(fleet: Fleet, entry: Entry, window: Window) -> Entry:
    ledger, now = fleet.ledger(entry.id), fleet.now
    if window.start == EVER:
        return ledger.cleared.entry
    timeline, source = fleet.timeline(entry.id, window.is_spot), fleet.source(entry.source)
    gone = {id(load.claim): load for load in timeline.given_way}
    if window.start > now:
        ended = {
            id(it.claim): it for it in ledger.ending if end_of(it.claim) <= window.start and will_leave(it.claim, now)
        }
        # Nobody is evicted for a hint or a server group, so for those a spot machine is still there.
        stays = [load.claim for key, load in gone.items() if key not in ended and not load.claim.keeps_disk]
        if gone := gone | ended:
            entry = ledger.without(gone.values())
            # A simulated machine that is stopped may start again anywhere, and so leaves its group.
            left = {load.claim.id for load in ended.values() if load.claim.group} if source.simulated else set()
            claims = (replace(it, group="") if it.id in left else it for it in entry.claims)
            entry = replace(entry, claims=(*claims, *(Workload(it.id, group=it.group) for it in stays)))
        entry = replace(entry, node=replace(entry.node, status="up")) if comes_back(entry, now) else entry
    if not entry.holds:
        return entry
    kept = _kept(ledger.free.plus(gone.values()), timeline.free_during(window), bool(timeline.given_way))
    # A member of a server group that starts here later counts already.
    members = [Workload(hold.id, group=hold.group) for hold in entry.holds if _meets(hold, window, source)]
    return replace(entry, kept=kept, claims=(*entry.claims, *members)) if kept is not NOTHING_KEPT or members else entry


def _meets(hold: Hold, window: Window, source: SourceInfo) -> bool:
    """As members of a server group. A real machine that is stopped at its end stays one there for good."""
    if not hold.group or hold.starts_at is None or hold.spot:
        return False
    stays = source.traits.can_stop and not source.simulated
    hold_end = inf if stays and hold.keeps_disk else end_of(hold)
    own_end = inf if stays and window.keeps_disk else window.end
    return hold.starts_at < own_end and window.start < hold_end


def _kept(at_start: Free, throughout: Free, evicting: bool) -> Kept:
    sums = [
        0 if first == inf else max(round(first - least), 0)
        for first, least in zip(at_start.sums, throughout.sums, strict=True)
    ]
    parts = tuple(
        max(first - least, 0) for first, least in zip(at_start.free_parts, throughout.free_parts, strict=True)
    )
    return Kept(sums[0], sums[1], sums[2], sums[3], parts, evicting) if any(sums) or any(parts) else NOTHING_KEPT


class Supposed(Fleet):
    """A fleet with other claims on some nodes, to read only. It shares all else, and copies a column on first use."""

    def __init__(self, base: Fleet, entries: list[Entry]) -> None:
        vars(self).update(vars(base))
        self._base, self._changed = base, {entry.id: entry for entry in entries}
        self._at, self._columns = base.rows(self._changed), dict[str, Floats]()
        self._ledgers, self._vacated = {}, None
        self.keeping = base.keeping | {entry.id for entry in entries if entry.kept is not NOTHING_KEPT}
        if not entries:
            return
        usages = list(map(usage_of, entries))
        self._figures = np.array(numbers_of(entries, usages), float)
        self.entries = list(base.entries)
        for row, entry in zip(self._at.tolist(), entries, strict=True):
            self.entries[row] = entry
        card_sets = copy(base.categorical["card_set"])
        card_sets.codes = card_sets.codes.copy()
        card_sets.write(self._at, map(CATEGORICAL_COLUMNS["card_set"], entries, usages))
        self.categorical = {**base.categorical, "card_set": card_sets}
        self.card_groups.catch_up()

    def number(self, name: str) -> Floats:
        if name not in self._columns:
            column = self._base.number(name)
            if self._changed:
                figures = self._figures[NUMBER_COLUMNS[name]]
                if not np.array_equal(column[self._at], figures, equal_nan=True):
                    column = column.copy()
                    column[self._at] = figures
            self._columns[name] = column
        return self._columns[name]

    def ledger(self, node_id: int) -> Ledger:
        return super().ledger(node_id) if node_id in self._changed else self._base.ledger(node_id)

    def hosts_of(self, workload_id: str) -> set[int]:
        def has_it(entry: Entry) -> bool:
            return any(work.id.lower() == workload_id.lower() for work in workloads_of(entry))

        return {at for at in self._base.hosts_of(workload_id) if at not in self._changed or has_it(self._changed[at])}

    def vacated(self) -> Fleet:
        if self._vacated is None:
            ledgers = map(self.ledger, self.yielding.intersection(self._changed))
            self._vacated = Supposed(self._base.vacated(), [ledger.without(ledger.yielding) for ledger in ledgers])
        return self._vacated
