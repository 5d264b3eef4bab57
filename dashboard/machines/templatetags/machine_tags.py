from collections.abc import Sequence
from typing import Any

from django import template

from dashboard.accounts.models import User
from dashboard.inventory.models import Node
from dashboard.machines.models import Machine
from scheduler_core.lifecycle.states import State
from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.node import Gpu
from scheduler_core.model.requests.request import Request, Resources
from scheduler_core.model.requests.summary import summary
from scheduler_core.model.source import Traits, caveats_told
from scheduler_core.placement.fleet.usage import NodeView

register = template.Library()

TONES = {
    State.WAITING: "warn",
    State.STARTING: "accent",
    State.RUNNING: "ok",
    State.STOPPING: "accent",
    State.STOPPED: "",
    State.DELETING: "accent",
    State.DELETED: "",
    State.FAILED: "bad",
}


@register.inclusion_tag("machines/state.html")
def machine_state(machine: Machine) -> dict[str, Any]:
    """A booking waits for nothing but its time, which calls for no attention unless it is in doubt."""
    if machine.is_booked:
        return {"machine": machine, "word": "booked", "tone": "warn" if machine.doubt else "booked"}
    return {"machine": machine, "word": machine.state, "tone": TONES[State(machine.state)]}


@register.inclusion_tag("machines/node_actions.html", takes_context=True)
def node_actions(context: template.Context, view: NodeView) -> dict[str, Any]:
    """By what was done here, which the node's status does not tell: a failure hides a drain."""
    return {"view": view, "row": Node.objects.filter(pk=view.id).first(), "csrf_token": context["csrf_token"]}


@register.filter
def held(machine: Machine) -> str:
    asked = machine.launch.document.get("resources", {}).get("gpu_models") if machine.node_id is None else None
    return held_text(machine.resources, machine.cards, asked)


def held_text(resources: dict[str, Any], cards: list[dict[str, Any]], asked_models: list[str] | None) -> str:
    """Such as "2 × A100 80 GB · 16 CPUs · 128 GiB". `asked_models` are for a machine that has no node yet."""
    labels = (gpu_label(Gpu(card["model"], memory_gib=card.get("memory_gib"))) for card in cards)
    models = asked_models or list(dict.fromkeys(labels))
    amounts = {name: amount for name, amount in resources.items() if amount}
    return summary(Request(resources=Resources.model_construct(**amounts, gpu_models=models or None)))


@register.filter
def caveats_for(runs: Machine | Traits, user: User) -> Sequence[str]:
    return caveats_told(runs.runtime, runs.caveats, to_admin=user.is_admin)


@register.filter
def managed_by(machine: Machine, user: User) -> bool:
    return machine.is_managed_by(user)
