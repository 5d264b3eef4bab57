"""This process's Fleet, patched from the database, which is the truth."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from django.db.models import QuerySet
from django.utils import timezone

from dashboard.base.bulk import batches
from dashboard.base.compiled import compiled
from dashboard.base.refusals import NotFound
from dashboard.catalog.models import generic_regions
from dashboard.inventory import claims, holds, overlays, stored_nodes
from dashboard.inventory.models import Claim, FleetState, Hold, Node, Reading, ServerGroup, Source, all_sources
from dashboard.inventory.readings import current_nodes
from dashboard.inventory.revisions import fleet_state
from scheduler_core.model import node as core
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.demand import Demand
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.usage import Entry, NodeView

BATCH_ROWS = 2000

Row = tuple[int, int, str, bool]


class FleetCopy:
    """A source with few new readings is patched on the spot. One with many is loaded in batches, and is `behind` until
    the last: searches wait for it, while launches go on without it."""

    def __init__(self) -> None:
        self.fleet = Fleet()
        self.lock = threading.RLock()
        self.revision = self._groups_revision = -1
        self._loading = threading.Lock()
        self._sources: dict[int, Source] = {}
        self._infos: list[SourceInfo] = []
        self._loaded_numbers: dict[int, int] = {}
        self._being_loaded: set[int] = set()
        self._withdrawn: set[int] = set()
        self._overlays: dict[int, overlays.Overlay] = {}
        self._as_read: dict[int, core.Node] = {}  # of the nodes that have an overlay

    @property
    def behind(self) -> list[Source]:
        return [one for one in self._sources.values() if one.published_number > self._loaded_numbers.get(one.pk, 0)]

    def patch(self, state: FleetState) -> None:
        """Catch up with everything but large readings. Call it with the lock held."""
        if state.revision > self.revision:
            self._patch_sources()
            self._patch_claims()
            self._patch_overlays()
            for source in self.behind:
                readings = self._new_readings(source)
                if source.pk not in self._being_loaded and not readings[BATCH_ROWS : BATCH_ROWS + 1].exists():
                    self._put(self._decode(source, list(readings)))
                    self._loaded_numbers[source.pk] = source.published_number
            if state.groups_revision != self._groups_revision:
                self.fleet.set_groups(group.as_core() for group in ServerGroup.objects.all())
                self.fleet.regions = generic_regions()
            self.fleet.demand = Demand.from_json(state.demand)
            self.revision, self._groups_revision = state.revision, state.groups_revision
        self._describe_sources()

    def load_large_readings(self) -> None:
        with self._loading:
            with self.lock:
                behind = self.behind
                self._being_loaded = {source.pk for source in behind}
            try:
                for source in behind:
                    self._load(source)
            finally:
                self._being_loaded = set()

    def _load(self, source: Source) -> None:
        # Read whole before the next query: an open cursor would keep that query on an old snapshot.
        pending = list(self._new_readings(source).reverse().iterator())
        while pending:
            decoded = self._decode(source, [pending.pop() for _ in range(min(BATCH_ROWS, len(pending)))])
            with self.lock:
                if source.pk not in self._sources:
                    return
                self._put(decoded)
        self._loaded_numbers[source.pk] = source.published_number

    def _patch_sources(self) -> None:
        latest = {source.pk: source for source in all_sources()}
        if self._sources.keys() - latest.keys():
            # In two steps, or a new source under a deleted one's name would inherit its nodes.
            self._sources = {pk: source for pk, source in self._sources.items() if pk in latest}
            self._describe_sources()
            self._overlays = {pk: one for pk, one in self._overlays.items() if one.source_id in latest}
            self._as_read = {pk: node for pk, node in self._as_read.items() if pk in self._overlays}
        self._sources = latest
        self._describe_sources()

    def _describe_sources(self) -> None:
        now = timezone.now()
        self.fleet.set_time(now.timestamp() // 1)  # so that one page's many searches share their second look
        infos = [source.info(now) for source in self._sources.values()]
        if infos != self._infos:
            self._infos = infos
            self.fleet.set_sources(infos)

    def _patch_claims(self) -> None:
        if not len(self.fleet):
            return
        if entries := [entry for (pk,) in _nodes_claimed_since(self.revision) if (entry := self.fleet.entry(pk))]:
            self._store([entry for some in batches(entries, BATCH_ROWS) for entry in _with_claims(some)])

    def _patch_overlays(self) -> None:
        changed = overlays.changed_since(self.revision)
        self._overlays |= changed
        if entries := list(filter(None, map(self.fleet.entry, changed))):
            self._store([self._overlaid(entry, self._as_read.get(entry.id, entry.node)) for entry in entries])

    def _overlaid(self, entry: Entry, as_read: core.Node) -> Entry:
        self._as_read[entry.id] = as_read
        return replace(entry, node=self._overlays[entry.id].over(as_read))

    def _new_readings(self, source: Source) -> QuerySet[Reading, Row]:
        loaded = self._loaded_numbers.get(source.pk, 0)
        new = source.readings.filter(number__gt=loaded, number__lte=source.published_number)
        return new.order_by("number", "id").values_list("node", "position", "data", "withdrawn")

    @staticmethod
    def _decode(source: Source, rows: list[Row]) -> dict[int, tuple[Entry, bool]]:
        return {
            node_id: (Entry(node_id, source.name, position, stored_nodes.decode(data)), withdrawn)
            for node_id, position, data, withdrawn in rows
        }

    def _put(self, decoded: dict[int, tuple[Entry, bool]]) -> None:
        for node_id in self._overlays.keys() & decoded.keys():
            entry, withdrawn = decoded[node_id]
            decoded[node_id] = self._overlaid(entry, entry.node), withdrawn
        self._withdrawn -= decoded.keys()
        self._withdrawn |= {node_id for node_id, (_, withdrawn) in decoded.items() if withdrawn}
        self._store(_with_claims([entry for entry, _ in decoded.values()]))

    def _store(self, entries: list[Entry]) -> None:
        gone = {entry.id for entry in entries if entry.id in self._withdrawn and not entry.claims}
        self._withdrawn -= gone
        self.fleet.put([entry for entry in entries if entry.id not in gone])
        if present := [node_id for node_id in gone if self.fleet.entry(node_id)]:
            self.fleet.remove(present)


@compiled
def _nodes_claimed_since(revision: int) -> QuerySet[Node, tuple[int]]:
    return Node.objects.filter(claims_revision__gt=revision).values_list("pk")


@compiled
def _claims_on(node_ids: list[int]) -> QuerySet[Claim]:
    return Claim.objects.filter(node__in=node_ids).order_by("name", "id")


@compiled
def _holds_on(node_ids: list[int]) -> QuerySet[Hold]:
    return Hold.objects.filter(node__in=node_ids).order_by("starts_at", "name", "id")


def _with_claims(entries: Sequence[Entry]) -> list[Entry]:
    node_ids = [entry.id for entry in entries]
    held, kept = claims.by_node(_claims_on(node_ids)), holds.by_node(_holds_on(node_ids))
    return [
        replace(entry, claims=held.get(entry.id, ()), holds=kept.get(entry.id, ()))
        if entry.claims or entry.holds or entry.id in held or entry.id in kept
        else entry
        for entry in entries
    ]


_copy = FleetCopy()


@contextmanager
def current_fleet(at_least: FleetState | None = None) -> Iterator[Fleet]:
    """The whole Fleet as of now or of that state, locked for the caller. Do not write to the database inside."""
    copy = _copy
    while True:
        state = at_least or fleet_state()
        with copy.lock:
            copy.patch(state)
            if not copy.behind:
                yield copy.fleet
                return
        copy.load_large_readings()


@contextmanager
def fleet_to_claim(state: FleetState) -> Iterator[tuple[Fleet, frozenset[str]]]:
    """Inside `changing_fleet` and before its first write: the Fleet, which then equals the database, and the names of
    the sources for which that is not yet so."""
    copy = _copy
    with copy.lock:
        # The revision of this change is not committed, and may never be.
        committed = FleetState(revision=state.revision - 1, groups_revision=state.groups_revision, demand=state.demand)
        copy.patch(committed)
        yield copy.fleet, frozenset(source.name for source in copy.behind)


def stored_entry(source: Source, node_id: int) -> Entry | None:
    """One node straight from the database, for a transaction that may not take this process's copy."""
    if (node := current_nodes(source, [node_id]).get(node_id)) is None:
        return None
    overlay = overlays.changed_since(0).get(node_id)
    return _with_claims([Entry(node_id, source.name, 0, overlay.over(node) if overlay else node)])[0]


def require_node(fleet: Fleet, node_id: int) -> NodeView:
    if view := fleet.view(node_id):
        return view
    raise NotFound(f"There is no node with the id {node_id}. Its source may have been replaced or deleted.")


def forget() -> None:
    """Drop the copy, as a restart does."""
    global _copy
    _copy = FleetCopy()
