"""Turns the engine's plan into machines and their claims."""

import dataclasses
import uuid
from dataclasses import dataclass
from typing import Any

from dashboard.inventory import claims
from dashboard.inventory.models import Claim, FleetState, Source
from dashboard.live.topics import publish
from dashboard.machines.models import Event, Launch, Machine
from scheduler_core.lifecycle.states import State
from scheduler_core.model.request import Request
from scheduler_core.model.scheduling import derive_scheduling
from scheduler_core.placement.fleet import Fleet
from scheduler_core.placement.schedule import Placement, Plan, Scope, plan, schedule
from scheduler_core.placement.usage import Entry

RUNNERS_UP = 3


@dataclass(frozen=True)
class Decision:
    plan: Plan
    entries: list[Entry]  # the node of each placement
    account: dict[str, Any]  # kept, to show later why the machine is where it is


def decide(fleet: Fleet, request: Request, count: int, scope: Scope) -> Decision | None:
    chosen = plan(fleet, request, count, scope)
    if chosen is None:
        return None
    result = schedule(fleet, request, scope, RUNNERS_UP)
    best = [
        {
            "id": match.view.id,
            "name": match.view.node.name,
            "simulated": match.view.source.simulated,
            "why": match.why,
            "usd_per_hour": match.usd_per_hour,
        }
        for match in result.matches
    ]
    account = {"nodes": len(fleet), "fitted": result.count, "best": best, "pinned": scope.node_id is not None}
    entries = [entry for placement in chosen.placements if (entry := fleet.entry(placement.node_id))]
    return Decision(chosen, entries, account)


def record(state: FleetState, launch: Launch, decision: Decision) -> list[Machine]:
    launch.decision = decision.account
    launch.save()
    sources = Source.objects.filter(name__in={entry.source for entry in decision.entries})
    shared = {source.name: _from_source(launch, source) for source in sources}
    machines = [
        _machine(launch, number, placement, entry, shared[entry.source])
        for number, (placement, entry) in enumerate(zip(decision.plan.placements, decision.entries, strict=True), 1)
    ]
    for machine in machines:
        machine.name = _name(launch.request, machine, len(machines))
    Machine.objects.bulk_create(machines)
    claims.hold(state, [_claim(launch, machine) for machine in machines])
    state.demand = decision.plan.demand.to_json()
    publish("machines")
    Event.objects.bulk_create(_reserved(launch, machine) for machine in machines)
    return machines


def _from_source(launch: Launch, source: Source) -> dict[str, Any]:
    return {
        "source": source,
        "source_name": source.name,
        "simulated": source.simulated,
        "runtime": source.traits.runtime,
        "caveats": source.traits.caveats,
        "scheduling": derive_scheduling(launch.request, can_stop=source.traits.can_stop).model_dump(mode="json"),
    }


def _machine(launch: Launch, number: int, placement: Placement, entry: Entry, shared: dict[str, Any]) -> Machine:
    held = placement.held
    return Machine(
        id=uuid.uuid4(),
        launch=launch,
        number=number,
        state_since=launch.created_at,
        due_at=launch.created_at,
        node_id=entry.id,
        node_name=entry.node.name,
        resources={name: getattr(held, name) or 0 for name in ("cpus", "memory_gib", "disk_gib", "gpus")},
        cards=[{"index": index, **dataclasses.asdict(entry.node.gpus[index])} for index in placement.cards],
        usd_per_hour=placement.usd_per_hour,
        why=placement.why,
        **shared,
    )


def _name(request: Request, machine: Machine, count: int) -> str:
    if name := request.machine.name:
        return name if count == 1 else f"{name}-{machine.number}"
    return f"{request.template or 'machine'}-{machine.id.hex[:4]}"


def _claim(launch: Launch, machine: Machine) -> Claim:
    return Claim(
        id=machine.id,
        node_id=machine.node_id,
        owner=launch.owner.username,
        name=machine.name,
        cards=machine.card_indexes,
        group_id=launch.request.hints.group,
        **machine.resources,
    )


def _reserved(launch: Launch, machine: Machine) -> Event:
    indexes = ", ".join(map(str, machine.card_indexes))
    what = f"GPU{'s' * (len(machine.cards) > 1)} {indexes}" if indexes else "Room"
    return Event(
        machine_id=machine.id,
        at=launch.created_at,
        kind=Event.Kind.STATE,
        state=State.STARTING,
        title="Reserved",
        message=f"{what} on {machine.node_name}",
    )
