"""For how long a card that is free now stays free."""

from dataclasses import replace
from math import inf

from scheduler_core.model.node import Node
from scheduler_core.model.source import SourceInfo
from scheduler_core.placement.fleet.ledger import Free, Ledger, end_of
from scheduler_core.placement.fleet.recent_nodes import recent_node
from scheduler_core.placement.fleet.timeline import LONGEST_LOAN_S, Timeline, load_of_hold
from scheduler_core.placement.fleet.units import CARD
from scheduler_core.placement.fleet.usage import NOTHING_KEPT, Card, Entry, NodeView


def obtainable_parts(free: Free, node: Node) -> list[int]:
    """Of each card. None of it without CPU and memory to go with it, of which the Grid books more than there is."""
    in_reach = (free.sums[0] > 0 or node.grid is not None) and free.sums[1] > 0
    parts = zip(node.gpus, free.free_parts, strict=True)
    return [max(part, 0) if in_reach and gpu.condition == "ok" else 0 for gpu, part in parts]


def view_ahead(entry: Entry, source: SourceInfo, now: float) -> NodeView:
    """The node now, with what its holds mean for the cards that are free."""
    view = recent_node(entry).view(source)
    if not (entry.holds and view.free.gpus):
        return view
    ledger, holds = Ledger(replace(entry, kept=NOTHING_KEPT)), [it for it in entry.holds if end_of(it) > now]
    timeline = Timeline(ledger, now, holds, evicts=not source.traits.paid, for_spot=False)
    steps = [(at, obtainable_parts(free, entry.node)) for at, free in zip(timeline.times, timeline.frees, strict=True)]
    steps += [(window.starts_at or now, [0] * len(view.cards)) for window in timeline.closed]
    lent = [load_of_hold(hold, len(view.cards), -1) for hold in timeline.undated]
    unlent = obtainable_parts(timeline.frees[0].plus(lent), entry.node)

    def limited(card: Card) -> Card:
        part = round(card.free_share * CARD)
        until = min((at for at, parts in steps if parts[card.index] < part), default=inf)
        is_on_loan = unlent[card.index] < part and until > now + LONGEST_LOAN_S
        return replace(
            card, free_until=until if until < inf else None, free_for_s=LONGEST_LOAN_S if is_on_loan else None
        )

    return replace(view, cards=tuple(limited(card) if card.state == "obtainable" else card for card in view.cards))
