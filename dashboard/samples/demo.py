"""The demo's use, in the store's terms. It is made up whenever someone looks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from dashboard.inventory.sources import DEMO_NAME
from dashboard.samples.store import Figures, Span, Steps
from dashboard.samples.subjects import OWN, card_figures
from scheduler_core.model.node import Workload
from scheduler_core.model.source import SourceInfo
from scheduler_core.model.use import CardUse
from scheduler_core.placement.fleet.usage import Card, NodeView
from scheduler_core.providers.demo.use import DemoCard, demo_card_use, demo_own_use

TICK_SECONDS = 15  # its figures change as often as a host's


def is_demo(source: SourceInfo) -> bool:
    """Other simulated sources stand for real hardware, of whose use nothing is known."""
    return source.simulated and source.name == DEMO_NAME


def tick(now: float) -> float:
    """The end of the present one, so that a machine which has just started is in it."""
    return (now // TICK_SECONDS + 1) * TICK_SECONDS


def card_at(view: NodeView, card: Card, workloads: Sequence[Workload], at: float) -> CardUse:
    holders = [work for work in workloads if card.index in work.cards and not work.reserved]
    loaded_at = view.source.seen_at.timestamp() if view.source.seen_at else 0
    return demo_card_use(DemoCard(f"{view.node.name} {card.index}", card.memory_gib, holders, loaded_at), at)


def node_parts(view: NodeView, at: float) -> dict[str, Figures]:
    working = (card for card in view.cards if card.state != "offline")
    return {str(card.index): card_figures(card_at(view, card, view.workloads, at)) for card in working}


def machine_parts(view: NodeView, work: Workload, at: float) -> dict[str, Figures]:
    if at < work.since:
        return {}
    cards = (card_figures(card_at(view, view.cards[index], [work], at)) for index in work.cards)
    return {OWN: demo_own_use(work, at), **{str(place): figures for place, figures in enumerate(cards)}}


def past(parts_at: Callable[[float], dict[str, Figures]], span: Span, now: float) -> Steps:
    """Each step has the mean of three moments, of which the last step's last is the present."""
    steps: Steps = {}
    for start in span.starts(now):
        length, found = min(span.step_seconds, tick(now) - start), defaultdict(list)
        for third in (1, 2, 3):
            for name, figures in parts_at(start + length * third / 3).items():
                found[name].append(figures)
        steps[start] = {name: [fmean(same) for same in zip(*all_, strict=True)] for name, all_ in found.items()}
    return steps
