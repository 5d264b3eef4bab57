"""What a drain does to each machine. Its preview is the same decision, left unwritten."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

from dashboard.base.fingerprints import fingerprint
from dashboard.machines.held_claims import claim_for
from dashboard.machines.models import ACTIVE, Holding, Machine
from dashboard.machines.node_conditions import condition_of
from dashboard.machines.notifications import fate
from dashboard.machines.scheduling.line import Line
from dashboard.machines.scheduling.placing import Placer
from dashboard.machines.scheduling.queue import RELATED, plan_queue
from scheduler_core.lifecycle.progress import NodeCondition
from scheduler_core.lifecycle.states import State
from scheduler_core.lifecycle.steps import drain_stops, next_step, on_maintenance
from scheduler_core.model.node import Hold
from scheduler_core.model.observation import Presence
from scheduler_core.placement.fleet.units import listed
from scheduler_core.planning.promises import due_for_maintenance

STRANDED = "Is booked here, and may not start on time: no other node has capacity for it then."


@dataclass(frozen=True)
class DrainEffect:
    machine: Machine
    text: str
    blocks: bool = False  # it stays on the node, running
    remains: bool = False  # it still holds all its capacity there

    @property
    def in_the_way(self) -> bool:
        """As opposed to one that only waits, or that gives way elsewhere."""
        return self.remains or self.machine.is_booked


@dataclass(frozen=True)
class Drain:
    node_id: int
    effects: list[DrainEffect]
    line: Line

    @property
    def seen(self) -> str:
        """Differs whenever the preview would."""
        return fingerprint([(effect.machine.id, effect.text) for effect in self.effects])


def plan_drain(placer: Placer, node_id: int, window: Hold | None = None) -> Drain:
    """Of the node now, or of a maintenance window in place of any that it has."""
    entry, starts_at = placer.fleet.known_entry(node_id), window.starts_at if window else None
    is_now = starts_at is None or starts_at <= placer.fleet.now
    kept_there = [hold.id for hold in entry.holds if hold.kind != "maintenance" and not hold.spot]
    if window:
        entry = replace(entry, holds=(*(hold for hold in entry.holds if hold.kind != "maintenance"), window))
    if is_now and entry.node.status != "down":
        entry = replace(entry, node=replace(entry.node, status="draining"))
    placer.fleet.put([entry])
    there = Machine.objects.filter(node_id=node_id).exclude(holding=Holding.NOTHING) | Machine.objects.filter(
        pk__in=kept_there
    )
    machines = [placer.change_to(one).machine for one in there.select_related(*RELATED).order_by("launch_id", "number")]
    before = {one.id: (copy(one), replace(condition_of(one), draining=True)) for one in machines}
    for machine in machines if is_now else ():
        _stop_if_simulated(placer, machine, before[machine.id][1])
    line = plan_queue(placer)
    if is_now:
        effects = [_effect(placer, one, *before[one.id]) for one in machines]
    else:
        effects = [_effect_ahead(placer, one, *before[one.id], starts_at or 0) for one in machines]
        # Those that it has put in doubt already have no hold here any more.
        stranded = (one for unit in line.units.values() for one in unit if one.id not in before)
        effects += [DrainEffect(one, STRANDED) for one in stranded if one.doubt == due_for_maintenance(entry.node)]
    return Drain(node_id, [*filter(None, effects), *_evictions(placer, node_id)], line)


def _stop_if_simulated(placer: Placer, machine: Machine, condition: NodeCondition) -> None:
    """Nothing runs that would have to be waited for, so where it goes next is settled in this very plan."""
    if (
        not machine.simulated
        or machine.state not in ACTIVE
        or machine.restored
        or not drain_stops(machine.rules, condition)
    ):
        return
    change, claim = placer.change_to(machine), claim_for(machine)
    while machine.state in (*ACTIVE, State.STOPPING):
        seen: Presence = "running" if machine.state in ACTIVE else "stopped"
        change.move_to(next_step(machine.progress, machine.rules, condition, seen, placer.now).progress)
    machine.due_at = placer.now
    placer.suppose([claim], [claim_for(machine)])


def _effect(placer: Placer, machine: Machine, was: Machine, condition: NodeCondition) -> DrainEffect | None:
    if was.state == State.WAITING:
        return _effect_on_waiting(placer, machine, was)
    if was.state not in ACTIVE:
        return DrainEffect(
            machine, f"Is already {was.state}, and is left as it is.", remains=was.holding == Holding.ALL
        )
    if machine.node_id != was.node_id:
        how = "Moves, still running, to" if was.rules.migrates else "Is stopped, and restarts on"
        return DrainEffect(machine, f"{how} {machine.node_name}{_after_whom(placer, machine)}.", remains=True)
    if machine.state == State.WAITING and not condition.binds:
        return DrainEffect(machine, "Is stopped, and waits for capacity: no other node has any now.", remains=True)
    if condition.stops and on_maintenance(was.rules, condition) == "move":
        return DrainEffect(machine, "Runs on until another node has capacity for it: none has now.", True, True)
    return _by_its_rule(machine, was, condition)


def _effect_ahead(
    placer: Placer, machine: Machine, was: Machine, condition: NodeCondition, starts_at: float
) -> DrainEffect | None:
    """Where it would go then cannot be known now."""
    if was.state == State.WAITING and was.holding != Holding.RESERVED:
        return _effect_on_waiting(placer, machine, was)
    ends_at = machine.expires_at or machine.planned_end
    is_placed = machine.state in ACTIVE or machine.holding == Holding.RESERVED
    if not is_placed or (ends_at and ends_at.timestamp() <= starts_at):
        return None
    return _by_its_rule(machine, was, condition)


def _by_its_rule(machine: Machine, was: Machine, condition: NodeCondition) -> DrainEffect:
    if not was.can_be_stopped:
        return DrainEffect(machine, "Cannot be stopped. It runs on until it is deleted or expires.", True, True)
    rule, elsewhere = on_maintenance(was.rules, condition), condition.moves and not condition.binds
    texts = {
        "stop": "Is stopped, and keeps its files. It does not restart by itself.",
        "block": "Cannot be moved by its source, so it runs on until it is stopped, deleted or expires.",
        "move": "Moves, still running, once another node has capacity for it.",
        "restart": "Is stopped, and restarts once another node has capacity for it."
        if elsewhere
        else "Is stopped, keeps its files, and starts here again after the drain.",
    }
    return DrainEffect(machine, texts[rule], blocks=rule == "block", remains=True)


def _effect_on_waiting(placer: Placer, machine: Machine, was: Machine) -> DrainEffect | None:
    key, what = str(machine.id), "Is booked here" if was.is_booked else "Waits to start here"
    if machine.state == State.FAILED:
        return DrainEffect(machine, f"{what}, and fails: no other node has capacity for it.")
    if machine.state != State.WAITING or machine.holding == Holding.RESERVED:
        if machine.node_id == was.node_id:
            return None
        return DrainEffect(machine, f"{what}, and starts on {machine.node_name} instead{_after_whom(placer, machine)}.")
    if machine.doubt:
        return DrainEffect(machine, STRANDED)
    if key not in placer.holds and was.holding != Holding.RESERVED:
        return None
    if held := placer.holds.get(key):
        is_later = was.expected_at and (machine.expected_at is None or machine.expected_at > was.expected_at)
        node_name = placer.fleet.known_entry(held.node_id).node.name
        return DrainEffect(machine, f"{what}, and is now planned on {node_name}{', for later' if is_later else ''}.")
    return DrainEffect(machine, f"{what}, and waits on with no planned start.")


def _after_whom(placer: Placer, machine: Machine) -> str:
    names = [it.machine.name for key, it in placer.changes.items() if str(key) in machine.awaits]
    return f", once {listed(names, 'and')} {'has' if len(names) == 1 else 'have'} given way" if names else ""


def _evictions(placer: Placer, node_id: int) -> Iterator[DrainEffect]:
    for change in placer.changes.values():
        if (
            (machine := change.machine).is_being_evicted
            and "reclaim_at" in change.changed_fields
            and machine.node_id != node_id
        ):
            yield DrainEffect(
                machine, f"Is a spot machine on {machine.node_name}, and gives way: it is {fate(machine)}."
            )
