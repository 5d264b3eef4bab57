"""What a node's cards or a machine did during a span of time."""

from datetime import datetime
from functools import partial
from uuid import UUID

from dashboard.samples import demo, store
from dashboard.samples.store import Span, Steps
from dashboard.samples.subjects import card_key, machine_subject, node_subject
from scheduler_core.placement.fleet.usage import NodeView


def node_past(view: NodeView, span: Span, now: datetime) -> Steps | None:
    """Its parts are the cards' indexes. None if nothing was ever measured."""
    if view.node.kind != "host" or not view.cards:
        return None
    if demo.is_demo(view.source):
        return demo.past(partial(demo.node_parts, view), span, now.timestamp())
    if (steps := store.past(node_subject(view.id), span, now.timestamp())) is None:
        return None
    keys = {str(card.index): card_key(card.index, card.device_id) for card in view.cards}
    return {at: {index: parts[key] for index, key in keys.items() if key in parts} for at, parts in steps.items()}


def machine_past(machine_id: UUID, span: Span, now: datetime) -> Steps | None:
    return store.past(machine_subject(machine_id), span, now.timestamp())
