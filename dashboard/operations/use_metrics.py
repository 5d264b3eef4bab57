"""What cards and machines are doing, for `/metrics`. A figure that is unknown has no series."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric

from dashboard.fleet.cache import current_fleet
from dashboard.machines.models import Machine
from dashboard.samples.present import all_cards_now, machines_now
from scheduler_core.lifecycle.states import State
from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.use import CardUse, MachineUse

GIB = 2**30


class CardLabels(NamedTuple):
    source: str
    node: str
    card: str
    model: str
    simulated: str = "false"
    machine: str = ""  # only on an offer, where each machine has cards of its own


class MachineLabels(NamedTuple):
    machine: str
    name: str
    owner: str


class ExportedCard(NamedTuple):
    labels: CardLabels
    held: float
    use: CardUse


def use_metrics(now: datetime) -> Iterator[Metric]:
    running = Machine.objects.for_lists().filter(state=State.RUNNING, simulated=False).in_bulk()
    machines = [(running[machine_id], use) for machine_id, use in machines_now(running, now).items()]
    cards = [*_cards_of_hosts(now), *_cards_on_offers(machines)]
    of_cards: dict[tuple[str, str], list[float | None]] = {
        ("held", "The part of a card that is held, from 0 to 1."): [it.held for it in cards],
        ("utilization", "Percent of the time in which a card computes."): [it.use.utilization_percent for it in cards],
        ("memory_used_bytes", "Of a card's memory."): [_bytes(it.use.memory_used_gib) for it in cards],
        ("temperature_celsius", "Of a card."): [it.use.temperature_c for it in cards],
        ("power_watts", "What a card draws."): [it.use.power_w for it in cards],
    }
    for (name, text), figures in of_cards.items():
        yield _gauge(f"gpu_{name}", text, CardLabels._fields, (it.labels for it in cards), figures)
    labels = [MachineLabels(str(it.id), it.name, it.launch.owner.username) for it, _ in machines]
    of_machines = {
        ("cpus_used", "How many CPUs a machine keeps busy."): [use.cpus_used for _, use in machines],
        ("memory_used_bytes", "Of a machine's memory."): [_bytes(use.memory_used_gib) for _, use in machines],
    }
    for (name, text), figures in of_machines.items():
        yield _gauge(f"machine_{name}", text, MachineLabels._fields, labels, figures)


def _bytes(gib: float | None) -> float | None:
    return None if gib is None else round(gib * GIB)


def _gauge(
    name: str, text: str, names: Sequence[str], labels: Iterable[Sequence[str]], figures: Iterable[float | None]
) -> Metric:
    gauge = GaugeMetricFamily(f"nodeyard_{name}", text, labels=names)
    for values, figure in zip(labels, figures, strict=True):
        if figure is not None:
            gauge.add_metric(values, figure)
    return gauge


def _cards_of_hosts(now: datetime) -> Iterator[ExportedCard]:
    for view, card, use in all_cards_now(now):
        simulated = "true" if view.source.simulated else "false"
        labels = CardLabels(view.source.name, view.node.name, str(card.index), card.label, simulated)
        if card.state != "offline":
            yield ExportedCard(labels, 1 - card.free_share, use)


def _cards_on_offers(machines: Sequence[tuple[Machine, MachineUse]]) -> Iterator[ExportedCard]:
    with current_fleet() as fleet:
        entries = [fleet.entry(machine.node_id) if machine.node_id else None for machine, _ in machines]
    for (machine, own), entry in zip(machines, entries, strict=True):
        if entry and entry.node.kind == "offer":
            for index, gpu, use in zip(machine.card_indexes, machine.gpus, own.cards, strict=False):
                place = machine.source_name, machine.node_name, str(index)
                yield ExportedCard(CardLabels(*place, gpu_label(gpu), machine=str(machine.id)), 1, use)
