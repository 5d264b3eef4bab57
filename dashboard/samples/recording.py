"""Takes in what sources measured."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol
from uuid import UUID

from dashboard.inventory.claims import claim_ids_by_attempt
from dashboard.inventory.models import Claim, Source
from dashboard.live.topics import publish
from dashboard.samples import store
from dashboard.samples.store import Measurement, Part
from dashboard.samples.subjects import ACTIVITY, OWN, card_figures, card_key, card_use, machine_subject, node_subject
from scheduler_core.model.use import CardUse, MachineUse

MACHINE_GOOD_FOR_SECONDS = 180


class PlacedMachine(Protocol):
    """A Machine, or a named row with these of its columns."""

    @property
    def id(self) -> UUID: ...
    @property
    def source_id(self) -> int | None: ...
    @property
    def node_id(self) -> int | None: ...
    @property
    def cards(self) -> Sequence[Mapping[str, Any]]: ...


def record_cards(source: Source, uses: Mapping[str, Sequence[CardUse]], now: datetime) -> None:
    """From a reading of hosts, by node name."""
    at, claim_ids = now.timestamp(), claim_ids_by_attempt(Claim.objects.filter(node__source=source))

    def part(use: CardUse) -> Part:
        processes = [it._replace(workload_id=claim_ids.get(it.workload_id, it.workload_id)) for it in use.processes]
        return Part(card_figures(use), at, source.stale_after_seconds, {"processes": processes})

    measurements = [
        Measurement(node_subject(node_id), source.pk, {use.device_id: part(use) for use in uses[name]})
        for name, node_id in source.nodes.values_list("name", "pk")
        if uses.get(name)
    ]
    _add_to_nodes(measurements, store.latest((it.subject for it in measurements), at), at)


def record_machines(uses: Sequence[tuple[PlacedMachine, MachineUse]], now: datetime) -> None:
    """Call it once for all the machines of a look, outside any transaction, and at least once a minute.

    A machine's cards take their figures from its host's reading where that has any, so `use.cards` may then be empty.
    Elsewhere the machine's own report is also all that is known of its node's cards.
    """
    at = now.timestamp()
    of_nodes = store.latest({node_subject(it.node_id) for it, _ in uses if it.cards and it.node_id}, at)
    measurements = []
    for_nodes: defaultdict[tuple[str, int], dict[str, Part]] = defaultdict(dict)
    for machine, use in uses:
        if machine.source_id is None or machine.node_id is None:
            continue
        node = node_subject(machine.node_id)
        parts = {OWN: Part((use.cpus_used, use.memory_used_gib), at, MACHINE_GOOD_FOR_SECONDS)}
        for place, (card, reported) in enumerate(zip(machine.cards, _reported(machine, use), strict=True)):
            key = card_key(card["index"], card.get("device_id", ""))
            if (read := of_nodes.get(node, {}).get(key)) and "processes" in read.notes:
                parts[str(place)] = read._replace(notes=None)
            elif reported:
                part = parts[str(place)] = Part(card_figures(reported), at, MACHINE_GOOD_FOR_SECONDS)
                for_nodes[node, machine.source_id][key] = part._replace(notes={"machine": str(machine.id)})
        measurements.append(Measurement(machine_subject(machine.id), machine.source_id, parts))
    store.add(measurements, at)
    publish(*(it.subject for it in measurements))
    _add_to_nodes([Measurement(node, source_id, parts) for (node, source_id), parts in for_nodes.items()], of_nodes, at)


def _add_to_nodes(measurements: Sequence[Measurement], before: Mapping[str, Mapping[str, Part]], at: float) -> None:
    """Lists of nodes show only whether cards are busy, so they hear of nothing less."""

    def is_idle(part: Part | None) -> bool | None:
        return card_use(part.figures).is_idle if part else None

    store.add(measurements, at)
    publish(*(it.subject for it in measurements))
    cards = ((before.get(it.subject, {}).get(key), part) for it in measurements for key, part in it.parts.items())
    if any(is_idle(was) != is_idle(part) for was, part in cards):
        publish(ACTIVITY)


def _reported(machine: PlacedMachine, use: MachineUse) -> list[CardUse | None]:
    """For each card that it holds. A cluster or a cloud names no cards, so there they go by their order."""
    by_id = {card.device_id: card for card in use.cards if card.device_id}
    named = [by_id.get(card.get("device_id", "")) for card in machine.cards]
    return list(use.cards) if not any(named) and len(use.cards) == len(named) else named
