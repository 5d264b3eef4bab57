"""What the store's series, parts and figures stand for."""

from uuid import UUID

from dashboard.samples.store import Figures
from scheduler_core.model.use import CardUse

# A node's parts are its cards, by `card_key`. A machine's are its cards, by their place among its own, and this one,
# whose figures are CPUs and memory.
OWN = "own"


def node_subject(node_id: int) -> str:
    return f"node:{node_id}"


def machine_subject(machine_id: UUID) -> str:
    return f"machine:{machine_id}"


def card_key(index: int, device_id: str) -> str:
    """By its id where it has one, so that a card which is moved takes its history along."""
    return device_id or f"#{index}"


def card_figures(use: CardUse) -> Figures:
    return use.utilization_percent, use.memory_used_gib, use.temperature_c, use.power_w
