"""What cards and machines are doing now. Whatever is stale is unknown."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from dashboard.fleet.cache import current_fleet
from dashboard.inventory.models import Node
from dashboard.inventory.sources import DEMO_NAME
from dashboard.samples import demo, store
from dashboard.samples.store import Part
from dashboard.samples.subjects import NODE, card_key, card_use, machine_subject, machine_use, node_subject
from scheduler_core.model.use import CardProcesses, CardUse, MachineUse
from scheduler_core.placement.fleet.usage import Card, NodeView

UNKNOWN = CardUse()


class HeldCards(NamedTuple):
    """In cards, so that half a card counts half."""

    busy: float
    idle: float
    unknown: float


def cards_now(views: Iterable[NodeView], now: datetime) -> dict[int, Sequence[CardUse]]:
    """By node id, one for each of its cards. A page of nodes takes one query at most."""
    views, at = list(views), now.timestamp()
    stored = store.latest([node_subject(it.id) for it in views if _is_measured(it) and not it.source.simulated], at)
    return {view.id: _cards_now(view, stored.get(node_subject(view.id), {}), at) for view in views}


def _is_measured(view: NodeView) -> bool:
    is_up = view.node.status in ("up", "draining") and not view.source.stale
    return bool(view.cards) and view.node.kind == "host" and is_up


def _cards_now(view: NodeView, parts: Mapping[str, Part], at: float) -> list[CardUse]:
    if demo.is_demo(view.source):
        at = demo.tick(at)
        return [UNKNOWN if it.state == "offline" else demo.card_at(view, it, view.workloads, at) for it in view.cards]
    return [_stored_use(view, card, parts) for card in view.cards] if parts else [UNKNOWN] * len(view.cards)


def _stored_use(view: NodeView, card: Card, parts: Mapping[str, Part]) -> CardUse:
    if not (part := parts.get(card_key(card.index, card.device_id))):
        return UNKNOWN
    if "processes" in part.notes:
        return card_use(part.figures, tuple(CardProcesses(*stored) for stored in part.notes["processes"]))
    # What a machine said of a card ends with its hold on it.
    is_held = any(work.id == part.notes["machine"] and card.index in work.cards for work in view.workloads)
    return card_use(part.figures) if is_held else UNKNOWN


def all_cards_now(now: datetime) -> list[tuple[NodeView, Card, CardUse]]:
    """The cards of every host of which any use may be known. Its cost does not grow with the other nodes."""
    node_ids = {int(subject.removeprefix(NODE)) for subject in store.recent_subjects(NODE, now.timestamp())}
    node_ids.update(Node.objects.filter(source__name=DEMO_NAME, source__simulated=True).values_list("pk", flat=True))
    with current_fleet() as fleet:
        with_cards = (entry.id for entry in map(fleet.entry, sorted(node_ids)) if entry and entry.node.gpus)
        views = [view for view in map(fleet.view, with_cards) if view and _is_measured(view)]
    uses = cards_now(views, now)
    return [(view, card, uses[view.id][card.index]) for view in views for card in view.cards]


def held_cards_now(held: Mapping[bool, float], now: datetime) -> dict[bool, HeldCards]:
    """Divides up how many cards are held, the real ones under False and the simulated ones under True."""
    sums: defaultdict[tuple[bool, bool | None], float] = defaultdict(float)
    for view, card, use in all_cards_now(now):
        if card.state != "offline":
            sums[view.source.simulated, use.is_idle] += 1 - card.free_share
    known = {simulated: (round(sums[simulated, False], 3), round(sums[simulated, True], 3)) for simulated in held}
    return {it: HeldCards(*known[it], max(round(held[it] - sum(known[it]), 3), 0)) for it in held}


def machines_now(machine_ids: Collection[UUID], now: datetime) -> dict[UUID, MachineUse]:
    """With the figures that its host's reading has of its cards. A machine of which nothing is known is left out."""
    found = store.latest(map(machine_subject, machine_ids), now.timestamp())
    return {
        machine_id: machine_use({name: part.figures for name, part in parts.items()})
        for machine_id in machine_ids
        if (parts := found.get(machine_subject(machine_id)))
    }
