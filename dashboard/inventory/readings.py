"""Stores a whole reading of a source, or none of it.

Changed nodes are staged in short transactions, where they count for nothing, and one small transaction publishes them
all. So a large import never holds the write lock for long, and one that dies half-way has changed nothing. What it
staged is removed by the next reading, or by `discard_abandoned_readings`.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from dashboard.accounts.audit import record
from dashboard.background.dispatching import dispatch
from dashboard.base.bulk import batches, insert_many
from dashboard.base.refusals import Conflict
from dashboard.base.transactions import writing
from dashboard.inventory import holds, overlays, server_groups, stored_nodes
from dashboard.inventory.models import FleetState, Node, Reading, Source
from dashboard.inventory.providers import without_secrets
from dashboard.inventory.revisions import changing_fleet
from scheduler_core.model import node as core
from scheduler_core.model.card_order import with_known_cards
from scheduler_core.model.source import Inventory

BATCH_ROWS = 2000
MAX_WARNINGS = 50
ABANDONED_AFTER = timedelta(minutes=2)  # without a new batch, which a living writer adds several times a second
VANISHED = "is no longer listed by its source"
_VANISHED_MARK = f'"obstacle":"{VANISHED}"'
_CARD_ID_MARK = '"device_id":'
_TROUBLE_MARKS = ('"status":"down"', '"condition":"offline"', '"gpu_faults":')


class Content(NamedTuple):
    position: int
    data: str
    withdrawn: bool = False


class Stored(NamedTuple):
    reading_id: int
    content: Content


def store_reading(
    source: Source,
    inventory: Inventory,
    read_at: datetime,
    *,
    simulated: bool = False,
    on_change: Callable[[], None] | None = None,
) -> bool:
    """Says whether any node changed. `on_change` is part of the transaction that publishes a difference."""
    stored, replaced = _published(source)
    nodes = [*inventory.nodes, *_made(source, inventory, stored), *_unreachable(inventory, stored)]
    changed = _changed(source, _fit_to_show(source, nodes), stored, read_at)
    warnings = [*(f"{name} {why.rstrip('.')}." for name, why in inventory.unreachable.items()), *inventory.warnings]
    number = _stage(source, changed) if changed else None
    with changing_fleet() as state:
        if number and source.simulated:
            dispatch("wake_machines_on_failed_nodes")
        current = _staging(source, number) if number else _as_published(source)
        if not current.update(
            **({"published_number": number, "staged_at": None} if number else {}),
            synced_at=read_at,
            node_count=len(nodes),
            declared_traits=dataclasses.asdict(inventory.traits),
            status=Source.Status.OK,
            error="",
            warnings=[without_secrets(source, text) for text in warnings[:MAX_WARNINGS]],
        ):
            raise _overtaken(source)
        if simulated != source.simulated:
            _switch_simulation(state, source, simulated)
        server_groups.replace_reported(state, source, inventory.server_groups)
        groups_differ = state.groups_revision == state.revision
        if on_change and (changed or groups_differ or source.draft or simulated != source.simulated):
            on_change()
    _delete(replaced + [stored[name].reading_id for name, _ in changed if name in stored])
    return bool(changed)


def vanished_counts(sources: Collection[Source]) -> dict[int, int]:
    """By source id, for those that have any."""
    vanished = Reading.objects.filter(source__in=sources, withdrawn=False, data__contains=_VANISHED_MARK)
    return dict(vanished.values_list("source").annotate(Count("node", distinct=True)))


def troubled_node_ids(source: Source) -> set[int]:
    """All that are down or have a GPU fault, and perhaps some whose reading is just being replaced."""
    marked = Q(*(Q(data__contains=mark) for mark in _TROUBLE_MARKS), _connector=Q.OR)
    return set(source.readings.filter(marked, withdrawn=False).values_list("node", flat=True))


def forget_vanished(source: Source) -> None:
    """Hide the nodes that the source no longer lists. One that has machines is shown until they are gone."""
    stored, _ = _published(source)
    names = [name for name, one in stored.items() if _VANISHED_MARK in one.content.data]
    with writing():  # only hardware vanishes, so they are few enough for one transaction
        if _withdraw(source, stored, names):
            record("hid the vanished nodes of source", source.name)


def withdraw_nodes(source: Source, is_meant: Callable[[str], bool]) -> None:
    """By name. Each returns with the first reading that lists it."""
    stored, _ = _published(source)
    _withdraw(source, stored, list(filter(is_meant, stored)))


def _withdraw(source: Source, stored: dict[str, Stored], names: list[str]) -> bool:
    """Says whether any of them was still shown."""
    if not (shown := {name: stored[name].content for name in names if not stored[name].content.withdrawn}):
        return False
    changed = [(name, Content(old.position, stored_nodes.encode(_gone(old)), True)) for name, old in shown.items()]
    node_count = source.node_count - sum(_VANISHED_MARK not in old.data for old in shown.values())
    number = _stage(source, changed)
    with changing_fleet():
        if not _staging(source, number).update(published_number=number, staged_at=None, node_count=node_count):
            raise _overtaken(source)
    _delete([stored[name].reading_id for name, _ in changed])
    return True


def _gone(last: Content) -> core.Node:
    return dataclasses.replace(stored_nodes.decode(last.data), status="down", obstacle=VANISHED)


def _fit_to_show(source: Source, nodes: list[core.Node]) -> list[core.Node]:
    """An obstacle may quote a provider's error."""
    struck = {text: without_secrets(source, text) for text in {node.obstacle for node in nodes} if text}
    return [dataclasses.replace(node, obstacle=struck[node.obstacle]) if node.obstacle else node for node in nodes]


def _unreachable(inventory: Inventory, stored: dict[str, Stored]) -> Iterator[core.Node]:
    for name, obstacle in inventory.unreachable.items():
        last = stored_nodes.decode(stored[name].content.data) if name in stored else core.Node(name, 0)
        yield dataclasses.replace(last, status="down", obstacle=obstacle)


def current_nodes(source: Source, node_ids: Collection[int]) -> dict[int, core.Node]:
    """Those of these nodes that the source lists now, as it reports them."""
    rows = source.readings.filter(node__in=node_ids, number__lte=source.published_number).order_by("number")
    newest = {row.node_id: row for row in rows}
    return {node_id: stored_nodes.decode(row.data) for node_id, row in newest.items() if not row.withdrawn}


def _made(source: Source, inventory: Inventory, stored: dict[str, Stored]) -> list[core.Node]:
    """The nodes that node groups made here, which stay although no file lists them."""
    names = list(source.nodes.filter(made=True).order_by("pk").values_list("name", flat=True))
    if not stored.keys() >= set(names):
        raise _overtaken(source)
    if names and (listed := {node.name for node in inventory.nodes}.intersection(names)):
        raise Conflict(
            f"The file lists {min(listed)}, which a node group made on the source {source.name}. "
            "Leave that group's nodes out of the file. They stay without it."
        )
    return [stored_nodes.decode(stored[name].content.data) for name in names]


def _switch_simulation(state: FleetState, source: Source, simulated: bool) -> None:
    holds.release_on(state, source)
    if source.nodes.filter(claims__isnull=False).exists():
        raise Conflict(
            f"The source {source.name} has simulated machines. Delete them, or import it as simulated again."
        )
    if source.nodes.filter(made=True).exists():
        raise Conflict(
            f"The source {source.name} has nodes that a node group made. "
            "Delete the group, or import it as simulated again."
        )
    for node_id in list(source.nodes.filter(failed=True).values_list("pk", flat=True)):
        overlays.set_condition(state, node_id, failed=False)  # only a simulated node could be told to recover
    Source.with_drafts.filter(pk=source.pk).update(simulated=simulated, allow_launch=simulated)


def _published(source: Source) -> tuple[dict[str, Stored], list[int]]:
    """Each node's reading by name, and the ids of older ones that an interrupted clean-up left."""
    stored: dict[str, Stored] = {}
    replaced = []
    rows = source.readings.filter(number__lte=source.published_number).order_by("number")
    columns = rows.values_list("id", "node__name", "position", "data", "withdrawn")
    for reading_id, name, position, data, withdrawn in columns.iterator():
        if name in stored:
            replaced.append(stored[name].reading_id)
        stored[name] = Stored(reading_id, Content(position, data, withdrawn))
    return stored, replaced


def _changed(
    source: Source, nodes: Sequence[core.Node], stored: dict[str, Stored], read_at: datetime
) -> list[tuple[str, Content]]:
    claimed = set(source.nodes.filter(claims__isnull=False).values_list("name", flat=True))
    contents = {}
    for position, node in enumerate(nodes):
        if node.kind == "offer" and node.name in stored:
            position = stored[node.name].content.position  # or one new offer would rewrite all that follow it
        data = stored_nodes.encode(node)
        before, has_machines = stored[node.name].content.data if node.name in stored else data, node.name in claimed
        # A card that a file leaves out was taken out by whoever wrote the file.
        if before != data and _CARD_ID_MARK in before and (has_machines or source.reads_itself):
            known = stored_nodes.decode(before)
            data = stored_nodes.encode(with_known_cards(node, known, read_at.timestamp(), has_machines=has_machines))
        contents[node.name] = Content(position, data)
    for name in stored.keys() - contents.keys():
        last = stored[name].content
        if not last.withdrawn:
            gone = _gone(last)
            # Hardware that may come back stays in sight. What an admin took out, or a price list dropped, does not.
            was_removed = not source.reads_itself or gone.kind == "offer" or source.settings.home_of(name) is None
            contents[name] = Content(last.position, stored_nodes.encode(gone), withdrawn=was_removed)
    return [(name, new) for name, new in contents.items() if name not in stored or stored[name].content != new]


def _as_published(source: Source) -> QuerySet[Source]:
    """Its row, unless another reading has been published since it was loaded."""
    return Source.with_drafts.filter(pk=source.pk, published_number=source.published_number)


def _staging(source: Source, number: int) -> QuerySet[Source]:
    return _as_published(source).filter(staged_number=number)


@contextmanager
def _batch_of(source: Source, number: int) -> Iterator[None]:
    """A transaction of the reading with this number, which also shows that its writer lives."""
    with writing():
        if not _staging(source, number).update(staged_at=timezone.now()):
            raise _overtaken(source)
        yield


def _begin(source: Source, row: QuerySet[Source]) -> int:
    """The number of a new reading. An earlier one that is not published is overtaken, and its rows are removed."""
    with writing():
        if not (stored := row.first()):
            raise _overtaken(source)
        number = stored.staged_number + 1
        row.update(staged_number=number, staged_at=timezone.now())
    if stored.staged_at:
        readings = source.readings.filter(number__gt=source.published_number)
        never_listed = source.nodes.filter(readings=None, claims=None, overlay_revision=0)
        for rows in (readings, never_listed):
            for batch in batches(list(rows.values_list("pk", flat=True)), BATCH_ROWS):
                with _batch_of(source, number):
                    rows.model.objects.filter(pk__in=batch).delete()
    return number


def discard_abandoned_readings() -> None:
    """Removes what a killed import or sync had staged. A time in the future was written before the clock went back."""
    now = timezone.now()
    silent = Source.with_drafts.exclude(staged_at=None).exclude(
        staged_at__range=(now - ABANDONED_AFTER, now + ABANDONED_AFTER)
    )
    for source in silent:
        with suppress(Conflict):  # its writer has gone on, or another has taken over
            discard_staged(source, _as_published(source).filter(staged_at=source.staged_at))


def discard_staged(source: Source, row: QuerySet[Source]) -> None:
    """A draft is nothing but what was staged, so it goes too. Raises Conflict unless `row` finds the source."""
    number = _begin(source, row)
    with _batch_of(source, number):
        if source.draft:
            _staging(source, number).delete()
        else:
            _staging(source, number).update(staged_at=None)


def _stage(source: Source, changed: list[tuple[str, Content]]) -> int:
    number = _begin(source, _as_published(source))
    node_ids = dict(source.nodes.values_list("name", "id"))
    for batch in batches(changed, BATCH_ROWS):
        new_names = [name for name, _ in batch if name not in node_ids]
        rows = [Reading(source_id=source.pk, number=number, **content._asdict()) for _, content in batch]
        with _batch_of(source, number):
            node_ids.update(_add_nodes(source, new_names))
            for row, (name, _) in zip(rows, batch, strict=True):
                row.node_id = node_ids[name]
            insert_many(rows)
    return number


def _add_nodes(source: Source, names: list[str]) -> dict[str, int]:
    """Their ids by name."""
    insert_many([Node(source_id=source.pk, name=name) for name in names])
    return dict(source.nodes.filter(name__in=names).values_list("name", "pk"))


def _delete(reading_ids: list[int]) -> None:
    for batch in batches(reading_ids, BATCH_ROWS):
        with writing():
            Reading.objects.filter(pk__in=batch).delete()


def _overtaken(source: Source) -> Conflict:
    return Conflict(f"The source {source.name} was changed by someone else meanwhile, so this reading was not stored.")
