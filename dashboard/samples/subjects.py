"""What the store's series, parts and figures stand for.

A node's parts are its cards, by `card_key`. The notes of a card hold its processes if a host's reading measured it,
and otherwise the id of the machine that did. A machine's parts are OWN, with its CPUs and memory, and its cards, by
their place among its own. Each subject is also a topic, which is published with every measurement.
"""

from collections.abc import Mapping
from uuid import UUID

from dashboard.samples.store import Figures
from scheduler_core.model.use import CardProcesses, CardUse, MachineUse

NODE, MACHINE, OWN = "use-of-node:", "use-of-machine:", "own"
ACTIVITY = "activity"  # the topic for a card that has become busy, idle or known


def node_subject(node_id: int) -> str:
    return f"{NODE}{node_id}"


def machine_subject(machine_id: UUID) -> str:
    return f"{MACHINE}{machine_id}"


def card_key(index: int, device_id: str) -> str:
    """By its id where it has one, so that a card which is moved takes its history along."""
    return device_id or f"#{index}"


def card_figures(use: CardUse) -> Figures:
    return use.utilization_percent, use.memory_used_gib, use.temperature_c, use.power_w


def card_use(figures: Figures, processes: tuple[CardProcesses, ...] = ()) -> CardUse:
    percent, memory_gib, temperature_c, power_w = figures
    return CardUse("", percent, memory_gib, temperature_c, power_w, processes)


def machine_use(parts: Mapping[str, Figures]) -> MachineUse:
    """Unknown cards at the end are left out."""
    count = max((int(name) + 1 for name in parts if name != OWN), default=0)
    cards = (card_use(parts[place]) if place in parts else CardUse() for place in map(str, range(count)))
    cpus, memory_gib = parts.get(OWN, (None, None))
    return MachineUse(cpus, memory_gib, tuple(cards))
