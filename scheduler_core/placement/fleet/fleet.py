"""Every node in memory as columns, patched in place as nodes change."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np

from scheduler_core.model.durations import MINUTE
from scheduler_core.model.node import Hold, ServerGroup, Workload
from scheduler_core.model.regions import GENERIC_REGIONS
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.card_sets import CardGroups
from scheduler_core.placement.fleet.categorical import Categorical
from scheduler_core.placement.fleet.columns import CATEGORICAL_COLUMNS, MARKS, NUMBER_COLUMNS, numbers_of
from scheduler_core.placement.fleet.demand import Demand
from scheduler_core.placement.fleet.free_until import view_ahead
from scheduler_core.placement.fleet.ledger import Ledger
from scheduler_core.placement.fleet.timeline import Timeline, Window
from scheduler_core.placement.fleet.units import Floats, Ints
from scheduler_core.placement.fleet.usage import Entry, NodeView, gives_way, labels_of, usage_of, workloads_of

_CHUNK = 2000
_LABEL_COLUMNS = 32  # keys past these get their column when first asked about


def membership(group: ServerGroup) -> Callable[[Workload], bool]:
    listed, group_id = {member.lower() for member in group.members}, group.id.lower()
    return lambda work: work.group.lower() == group_id or work.id.lower() in listed


class _NodesByKey:
    """Node ids under keys that ignore case. Nearly every key has one node, which then costs no set."""

    def __init__(self) -> None:
        self._ids: dict[str, int | set[int]] = {}

    def get(self, key: str) -> set[int]:
        ids = self._ids.get(key.lower(), set())
        return ids if isinstance(ids, set) else {ids}

    def add(self, key: str, node_id: int) -> None:
        key = key if key.islower() else key.lower()  # spares a copy of the text
        ids = self._ids.setdefault(key, node_id)
        if isinstance(ids, set):
            ids.add(node_id)
        elif ids != node_id:
            self._ids[key] = {ids, node_id}

    def discard(self, key: str, node_id: int) -> None:
        ids = self.get(key)
        ids.discard(node_id)
        if not ids:
            self._ids.pop(key.lower(), None)


class Fleet:
    """Not thread-safe, even to read: the caller holds a lock. Rows are dense and in no particular order."""

    def __init__(self) -> None:
        self.sources: dict[str, SourceInfo] = {}
        self.groups: dict[str, ServerGroup] = {}
        self.regions = GENERIC_REGIONS
        self.demand = Demand()
        self.entries: list[Entry] = []  # by row
        self.label_keys: Counter[str] = Counter()
        self.having: Counter[str] = Counter()  # how many nodes have each of MARKS
        self.categorical = {name: Categorical() for name in CATEGORICAL_COLUMNS}
        self.card_groups = CardGroups(self.categorical["card_set"].pool)
        self._numbers: Floats = np.zeros((len(NUMBER_COLUMNS), 0))
        self._labels: dict[str, Categorical] = {}
        self._no_label = Categorical()
        self._rows: dict[int, int] = {}
        self._by_workload, self._by_group = _NodesByKey(), _NodesByKey()
        self.yielding: set[int] = set()  # the nodes with a claim that gives way to a standard machine
        self.keeping: set[int] = set()  # those with a reservation, or where holds take from the request that sees it
        self.holding: set[int] = set()  # those with a hold
        self.now = 0.0  # in Unix seconds, as last set
        self.views: dict[Window, Fleet] = {}  # of `foresight`
        self.closed: dict[int, Hold] = {}  # in such a view: the maintenance that the request would run into
        self._timelines: dict[tuple[int, bool], Timeline] = {}
        self._views_ahead: dict[int, tuple[Entry, NodeView]] = {}  # of nodes with holds, which every total reads
        self._ledgers: dict[int, Ledger] = {}
        self._vacated: Fleet | None = None
        self._vacated_behind: set[int] = set()  # the nodes that have changed since it was last read
        self._undo: list[dict[int, Entry | None]] = []  # for each open `supposing`, the entries as they were

    def __len__(self) -> int:
        return len(self.entries)

    def set_time(self, now: float) -> None:
        if now // MINUTE != self.now // MINUTE:
            self._views_ahead = {}
        if now != self.now:
            self.now, self.views, self._timelines = now, {}, {}

    def set_sources(self, sources: Sequence[SourceInfo]) -> None:
        """Replace the list of sources, whose order breaks ties, and drop the nodes of those no longer on it."""
        self.views, self._timelines = {}, {}
        self.sources = {source.name: source for source in sources}
        column = self.categorical["source"]
        gone = ~column.pool.among([None, *self.sources])
        if gone.any():
            self.remove(self.ids(np.flatnonzero(gone[column.codes[: len(self)]])))

    def set_groups(self, groups: Iterable[ServerGroup]) -> None:
        self.groups, self.views = {group.id.lower(): group for group in groups}, {}

    def put(self, entries: Iterable[Entry]) -> None:
        """Insert or replace nodes by id."""
        pending = iter(entries)
        while chunk := {entry.id: entry for entry in islice(pending, _CHUNK)}:
            self._write(list(chunk.values()))
        self._tidy()

    def remove(self, ids: Iterable[int]) -> None:
        gone = {self._rows.pop(node_id) for node_id in ids if node_id in self._rows}
        for row in gone:
            self._forget(self.entries[row])
            if self._undo:
                self._undo[-1].setdefault(self.entries[row].id, self.entries[row])
        size = len(self) - len(gone)
        holes = [row for row in gone if row < size]
        movers = [row for row in range(size, len(self)) if row not in gone]
        for hole, mover in zip(holes, movers, strict=True):
            self.entries[hole] = self.entries[mover]
            self._rows[self.entries[hole].id] = hole
        del self.entries[size:]
        self._numbers[:, holes] = self._numbers[:, movers]
        for column in self._all_categorical():
            column.codes[holes] = column.codes[movers]
        self._tidy()

    @contextmanager
    def supposing(self) -> Iterator[None]:
        """Whatever is put or removed inside, or learned of demand, is undone on the way out."""
        before: dict[int, Entry | None] = {}
        demand = self.demand
        self._undo.append(before)
        try:
            yield
        finally:
            try:
                self.remove([node_id for node_id, entry in before.items() if not entry])
                self.put([entry for entry in before.values() if entry])
            finally:
                self._undo.pop()
                self.demand = demand

    def ledger(self, node_id: int) -> Ledger:
        if not (ledger := self._ledgers.get(node_id)):
            ledger = self._ledgers[node_id] = Ledger(self.entries[self._rows[node_id]])
        return ledger

    def evicts_on(self, entry: Entry) -> bool:
        """A paid source's spot machines give way to its own cloud alone."""
        return not self.source(entry.source).traits.paid

    def timeline(self, node_id: int, for_spot: bool) -> Timeline:
        """Not to be changed."""
        if not (timeline := self._timelines.get((node_id, for_spot))):
            ledger = self.ledger(node_id)
            evicts = self.evicts_on(ledger.entry)
            timeline = Timeline(ledger, self.now, ledger.entry.holds, evicts=evicts, for_spot=for_spot)
            self._timelines[node_id, for_spot] = timeline
        return timeline

    def beside(self, entries: Iterable[Entry]) -> "Fleet":
        """Another fleet on the same sources, for nodes as they might be."""
        fleet = Fleet()
        fleet.sources = self.sources
        fleet.put(entries)
        return fleet

    def vacated(self) -> "Fleet":
        """The nodes in `yielding`, as they would be once everything had given way."""
        vacated = self._vacated = Fleet() if self._vacated is None else self._vacated
        vacated.sources = self.sources
        if behind := self._vacated_behind:
            vacated.remove(behind - self.yielding)
            vacated.put(ledger.without(ledger.yielding) for ledger in map(self.ledger, behind & self.yielding))
            behind.clear()
        return vacated

    def entry(self, node_id: int) -> Entry | None:
        row = self._rows.get(node_id)
        return None if row is None else self.entries[row]

    def known_entry(self, node_id: int) -> Entry:
        return self.entries[self._rows[node_id]]

    def view(self, node_id: int) -> NodeView | None:
        row = self._rows.get(node_id)
        return None if row is None else self.view_at(row)

    def view_at(self, row: int) -> NodeView:
        entry = self.entries[row]
        source = self.source(entry.source)
        if not entry.holds:
            return view_ahead(entry, source, self.now)
        seen, view = self._views_ahead.get(entry.id, (None, None))
        if view is None or seen is not entry or view.source is not source:
            view = view_ahead(entry, source, self.now)
            self._views_ahead[entry.id] = entry, view
        return view

    def source(self, name: str) -> SourceInfo:
        """A source that has not been listed yet is only searched."""
        return self.sources.get(name) or SourceInfo(name)

    def row(self, node_id: int) -> int:
        return self._rows[node_id]

    def rows(self, ids: Iterable[int]) -> Ints:
        return np.array([self._rows[node_id] for node_id in ids if node_id in self._rows], np.intp)

    def ids(self, rows: Ints) -> list[int]:
        return [self.entries[row].id for row in rows.tolist()]

    def number(self, name: str) -> Floats:
        return self._numbers[NUMBER_COLUMNS[name], : len(self.entries)]

    def label(self, key: str) -> Categorical:
        if key not in self.label_keys:
            return self._no_label
        if key not in self._labels:
            if len(self._labels) >= 2 * _LABEL_COLUMNS:
                self._labels.popitem()
            column = self._labels[key] = Categorical(self._numbers.shape[1])
            column.write(np.arange(len(self)), (labels_of(entry.node).get(key) for entry in self.entries))
        return self._labels[key]

    def hosts_of(self, workload_id: str) -> set[int]:
        return set(self._by_workload.get(workload_id))

    def knows(self, workload_id: str) -> bool:
        """Whether it is on a node now, even in a view of a time when it has gone."""
        return bool(self._by_workload.get(workload_id))

    def members_by_node(self, group: ServerGroup, but: Collection[str] = ()) -> dict[int, int]:
        """How many of the group's members each node holds, for the nodes that hold any."""
        is_member = membership(group)
        counts = {
            node_id: sum(is_member(it) and it.id not in but for it in workloads_of(self.entries[self._rows[node_id]]))
            for node_id in self._by_group.get(group.id).union(*map(self._by_workload.get, group.members))
        }
        return {node_id: count for node_id, count in counts.items() if count}

    def _all_categorical(self) -> list[Categorical]:
        return [*self.categorical.values(), *self._labels.values()]

    def _write(self, entries: list[Entry]) -> None:
        usages = list(map(usage_of, entries))
        numbers = np.array(numbers_of(entries, usages), float)
        for entry in entries:
            if self._undo:
                self._undo[-1].setdefault(entry.id, self.entry(entry.id))
            row = self._rows.setdefault(entry.id, len(self.entries))
            if row < len(self.entries):
                self._remember(entry, replaced=self.entries[row])
                self.entries[row] = entry
            else:
                self._remember(entry)
                self.entries.append(entry)
        self._grow()
        rows = self.rows(entry.id for entry in entries)
        self._numbers[:, rows] = numbers
        for name, read in CATEGORICAL_COLUMNS.items():
            self.categorical[name].write(rows, map(read, entries, usages))
        for key, column in self._labels.items():
            column.write(rows, [labels_of(entry.node).get(key) for entry in entries])

    def _grow(self) -> None:
        if len(self) > (capacity := self._numbers.shape[1]):
            extra = len(self) * 5 // 4 - capacity
            self._numbers = np.pad(self._numbers, ((0, 0), (0, extra)))
            for column in [*self._all_categorical(), self._no_label]:
                column.codes = np.pad(column.codes, (0, extra))

    def _remember(self, entry: Entry, replaced: Entry | None = None) -> None:
        # Labels are counted before the old ones are forgotten, so that a key that stays keeps its column.
        for key in labels_of(entry.node):
            if key not in self.label_keys and len(self._labels) < _LABEL_COLUMNS:
                self._labels[key] = Categorical(self._numbers.shape[1])
            self.label_keys[key] += 1
        if replaced:
            self._forget(replaced)
        self._count_marks(entry, 1)
        for work in workloads_of(entry):
            self._by_workload.add(work.id, entry.id)
            if work.group:
                self._by_group.add(work.group, entry.id)
        for hold in entry.holds:
            self.holding.add(entry.id)
            if hold.group:
                self._by_group.add(hold.group, entry.id)
        for claim in entry.claims if entry.node.kind == "host" else ():
            if claim.reserved:
                self.keeping.add(entry.id)
            if gives_way(claim):
                self.yielding.add(entry.id)
                self._vacated_behind.add(entry.id)

    def _count_marks(self, entry: Entry, step: int) -> None:
        for name, has in MARKS.items():
            if has(entry.node):
                self.having[name] += step

    def _forget(self, entry: Entry) -> None:
        self._count_marks(entry, -1)
        for key in labels_of(entry.node):
            self.label_keys[key] -= 1
            if not self.label_keys[key]:
                del self.label_keys[key]
                self._labels.pop(key, None)
        for work in workloads_of(entry):
            self._by_workload.discard(work.id, entry.id)
            if work.group:
                self._by_group.discard(work.group, entry.id)
        for hold in entry.holds:
            if hold.group:
                self._by_group.discard(hold.group, entry.id)
        self._ledgers.pop(entry.id, None)
        self._timelines.pop((entry.id, False), None)
        self._timelines.pop((entry.id, True), None)
        self.holding.discard(entry.id)
        self.keeping.discard(entry.id)
        if entry.id in self.yielding:
            self.yielding.remove(entry.id)
            self._vacated_behind.add(entry.id)

    def _tidy(self) -> None:
        size, self.views = len(self), {}
        for column in self._all_categorical():
            column.sweep(size)
        if self.card_groups.card_sets is not self.categorical["card_set"].pool:
            self.card_groups = CardGroups(self.categorical["card_set"].pool)
        self.card_groups.catch_up()
