"""What a machine is doing, and did, for its page."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from dashboard.fleet.cache import current_fleet
from dashboard.machines.models import Machine
from dashboard.samples import demo
from dashboard.samples.past import machine_past
from dashboard.samples.present import UNKNOWN, machines_now
from dashboard.samples.store import Span, Steps
from dashboard.samples.subjects import machine_use
from dashboard.search.charts.use import card_panels, chart_context, own_panels
from scheduler_core.lifecycle.states import State
from scheduler_core.model.use import MachineUse


def use_context(machine: Machine, span: Span, now: datetime) -> dict[str, Any]:
    """Empty until something has been measured."""
    present, steps = _made_up(machine, span, now) if machine.simulated else _measured(machine, span, now)
    if steps is None:
        return {}
    indexes = {str(place): index for place, index in enumerate(machine.card_indexes)}
    panels = [
        *own_panels(steps, machine.resources["cpus"], machine.resources["memory_gib"]),
        *card_panels(steps, indexes, max((gpu.memory_gib or 0 for gpu in machine.gpus), default=0)),
    ]
    uses = [*present.cards, *[UNKNOWN] * len(machine.cards)]
    return chart_context(steps, span, panels, simulated=machine.simulated) | {
        "held": machine.resources,
        "present": present if machine.state == State.RUNNING else None,
        "cards": [(f"GPU {card['index']}, %", card, use) for card, use in zip(machine.cards, uses, strict=False)],
    }


def _measured(machine: Machine, span: Span, now: datetime) -> tuple[MachineUse, Steps | None]:
    return machines_now([machine.id], now).get(machine.id, MachineUse()), machine_past(machine.id, span, now)


def _made_up(machine: Machine, span: Span, now: datetime) -> tuple[MachineUse, Steps | None]:
    with current_fleet() as fleet:
        view = fleet.view(machine.node_id) if machine.node_id and machine.state == State.RUNNING else None
    work = next((it for it in view.workloads if it.id == str(machine.id)), None) if view else None
    if not (view and work and machine.started_at and demo.is_demo(view.source)):
        return MachineUse(), None
    parts_at = partial(demo.machine_parts, view, replace(work, since=machine.started_at.timestamp()))
    return machine_use(parts_at(demo.tick(now.timestamp()))), demo.past(parts_at, span, now.timestamp())
