"""What cards and machines are doing now. Whatever is stale is left out."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from dashboard.samples import store
from dashboard.samples.subjects import OWN, machine_subject
from scheduler_core.model.use import CardUse, MachineUse


def machines_now(machine_ids: Collection[UUID], now: datetime) -> dict[UUID, MachineUse]:
    """With the figures that its host's reading has of its cards. Unknown cards at the end are left out."""
    found = store.latest(map(machine_subject, machine_ids), now.timestamp())
    uses = {}
    for machine_id in machine_ids:
        if own := (parts := found.get(machine_subject(machine_id), {})).pop(OWN, None):
            places = range(max(map(int, parts), default=-1) + 1)
            cards = (CardUse("", *parts[str(it)].figures) if str(it) in parts else CardUse() for it in places)
            uses[machine_id] = MachineUse(own.figures[0], own.figures[1], tuple(cards))
    return uses
