from typing import Any

from django import template

from dashboard.accounts.models import User
from dashboard.machines.models import Machine
from scheduler_core.lifecycle.states import State
from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.request import Request, Resources
from scheduler_core.model.summary import summary

register = template.Library()

TONES = {State.RUNNING: "ok", State.STARTING: "accent", State.DELETING: "accent", State.FAILED: "bad"}


@register.inclusion_tag("machines/state.html")
def machine_state(machine: Machine) -> dict[str, Any]:
    return {"machine": machine, "tone": TONES.get(State(machine.state))}


@register.filter
def held(machine: Machine) -> str:
    """Such as "2 × A100 80 GB · 16 CPUs · 128 GiB"."""
    models = list(dict.fromkeys(gpu_label(gpu) for gpu in machine.gpus))
    amounts = {name: amount for name, amount in machine.resources.items() if amount}
    return summary(Request(resources=Resources.model_construct(**amounts, gpu_models=models or None)))


@register.filter
def managed_by(machine: Machine, user: User) -> bool:
    return machine.is_managed_by(user)
