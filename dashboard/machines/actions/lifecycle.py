"""What an owner or admin does to a machine. Each records what is wanted; the reconciler carries it out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

from dashboard.accounts.access import require_member
from dashboard.accounts.audit import record
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict, Invalid, Locked
from dashboard.base.transactions import writing
from dashboard.inventory.models import FleetState
from dashboard.machines import jobs, notifications
from dashboard.machines.access import managed_machine
from dashboard.machines.actions.shutting_out import why_shut_out
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.idleness import take_work
from dashboard.machines.logging_in import why_keys_stay
from dashboard.machines.models import ACTIVE, Machine
from dashboard.machines.node_conditions import condition_of
from dashboard.machines.scheduling import limits
from dashboard.machines.scheduling.explaining import no_capacity_to_start
from dashboard.machines.scheduling.line import Line
from dashboard.machines.scheduling.longer_runs import end_of_new_limit
from dashboard.machines.scheduling.placing import Placer, claiming, deciding
from dashboard.machines.scheduling.privileges import require_project
from dashboard.machines.scheduling.queue import admit_when_changed
from dashboard.machines.scheduling.resizing import differences, resize, size_text
from dashboard.machines.scheduling.searches import searches_for
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.lifecycle.states import Reason, State
from scheduler_core.lifecycle.steps import drain_stops
from scheduler_core.model.requests.field_types import MAX_RUN_DAYS
from scheduler_core.model.requests.scheduling import TIME_LIMIT


@contextmanager
def _changing(user: User, machine_id: UUID) -> Iterator[MachineChange]:
    require_member(user)
    with writing():
        change = MachineChange(managed_machine(user, machine_id))
        yield change
        if change.changed_fields:
            change.machine.due_at = change.now
            save_changes([change])


def record_on(machine: Machine, action: str, detail: str = "") -> None:
    record(action, machine.title, detail=detail)


def _wind_down(change: MachineChange, state: State, user: User) -> None:
    machine = change.machine
    change.move_to(machine.progress.decided().to(state, change.now, Reason.USER), detail=f"Asked by {user.username}")
    tell_owner(change, user, "stopped" if state == State.STOPPING else "deleted")


def tell_owner(change: MachineChange, user: User, verb: str) -> None:
    if user.pk != change.machine.launch.owner_id:
        change.notifications.append(notifications.of_admins_action(change.machine, user.username, verb))


def delete_machine(user: User, machine_id: UUID) -> Machine:
    """The machine holds its capacity until its provider confirms that it is gone."""
    with _changing(user, machine_id) as change:
        machine = change.machine
        if not machine.has_ended and (
            machine.state != State.DELETING or machine.then == "wait" or machine.is_unchecked
        ):
            _wind_down(change, State.DELETING, user)
            record_on(machine, "deleted machine")
    return machine


def stop_machine(user: User, machine_id: UUID) -> Machine:
    with _changing(user, machine_id) as change:
        machine = change.machine
        if obstacle := why_not_stop(machine):
            raise Conflict(obstacle)
        if machine.state != State.STOPPED and (machine.state != State.STOPPING or machine.then):
            _wind_down(change, State.STOPPING, user)
            record_on(machine, "stopped machine")
    return machine


def why_not_stop(machine: Machine) -> str:
    if machine.has_ended or machine.state == State.DELETING:
        return f"It is {machine.state}, so it cannot be stopped."
    if machine.source is None or (machine.state == State.WAITING and not machine.has_run):
        return "It has not started yet. Delete it to take it out of the queue."
    if not machine.source.traits.can_stop:
        return f"Machines on {machine.source_name} cannot be stopped, only deleted."
    if not machine.can_be_stopped:
        return f"On {machine.source_name}, a spot machine whose termination action is DELETE cannot be stopped."
    return ""


def start_machine(
    user: User,
    machine_id: UUID,
    *,
    wait: bool = False,
    resources: Mapping[str, float] | None = None,
    run_again: bool = False,
    until: datetime | None = None,
) -> Machine:
    """`resources` and an earlier end, `until`, are for this run only. `run_again` is for a job that has finished."""
    require_member(user)
    if wait and until:  # the end could delete it, with its files, before it had run again
        raise Invalid("A start that waits takes no end. Send one or the other.", fields=["wait", "ends_at"])
    managed_machine(user, machine_id)  # so that nobody who is refused causes a pass
    admit_when_changed()
    return claiming(
        lambda state: _start(state, user, managed_machine(user, machine_id), wait, resources or {}, run_again, until)
    )


def _start(
    state: FleetState,
    user: User,
    machine: Machine,
    wait: bool,
    resources: Mapping[str, float],
    run_again: bool,
    until: datetime | None,
) -> Machine:
    if machine.state in (State.WAITING, State.STARTING, State.RUNNING):
        _require_same_run(machine, resources, run_again)
        return machine
    if obstacle := _why_not_start(machine):
        raise Conflict(obstacle)
    require_project(user, machine.launch)
    with deciding(state) as placer:
        change = placer.change_to(machine)
        change.move_to(machine.progress.decided())
        if run_again:
            jobs.prepare_next_run(machine)
        resize(machine, resources)
        if until:
            _end_sooner(change, until)
        if size := size_text(machine):
            change.note("Other resources for this run", size)
        machine.queued_at = placer.now
        searches = searches_for(placer.fleet, machine)
        if found := placer.find(searches):
            placer.place([machine], found)
        elif wait:
            placer.check_may_wait([machine], searches[-1])
            change.move_to(machine.progress.to(State.WAITING, placer.now), detail="It starts when there is capacity.")
            machine.waited = True
            Line(placer, [machine]).plan()
        else:
            raise no_capacity_to_start(placer.fleet, machine, searches)
    tell_owner(change, user, "started")
    placer.write(state)
    record_on(machine, "started machine", size)
    return machine


def _require_same_run(machine: Machine, resources: Mapping[str, float], run_again: bool) -> None:
    """Starting one that has been started does nothing, which is right only if nothing else is asked for."""
    if run_again and machine.job_state in ("", JobState.FINISHED):
        raise Conflict(f"{machine.name} is {machine.state} without a command. Stop it first.")
    if differences(machine, resources):
        raise Conflict(f"{machine.name} is {machine.state} with other resources. Stop it first.")


def _why_not_start(machine: Machine) -> str:
    if machine.state != State.STOPPED:
        advice = "Start it once it has stopped." if machine.state == State.STOPPING else "Launch it again instead."
        return f"{machine.name} is {machine.state}. {advice}"
    if machine.is_unchecked:
        return f"{machine.name} is from a restored backup, and {machine.node_name} has yet to report on it."
    if cause := why_shut_out(machine):
        advice = "" if why_keys_stay(machine) else "An admin can hand it to someone else, under People."
        return f"{machine.name} cannot start. {cause} {advice}".strip()
    return ""


def _end_sooner(change: MachineChange, until: datetime) -> None:
    machine, now = change.machine, change.now
    if TIME_LIMIT in machine.launch.locked:
        raise Locked(f"The template {machine.launch.request.template} locks the time limit.", fields=["ends_at"])
    if until <= now:
        raise Invalid("That time has already passed. Choose a later one.", fields=["ends_at"])
    if until > (machine.rules.limit_from(now) or now + timedelta(days=MAX_RUN_DAYS)):
        raise Invalid("That is later than its time limit allows. Choose an earlier end.", fields=["ends_at"])
    change.move_to(replace(machine.progress, expires_at=until))
    machine.remind_at = notifications.next_reminder(until, now)


def check_limits_until(machine: Machine, until: datetime | None, now: datetime) -> None:
    """For a machine that is to run until then."""
    start = max(machine.starts_at, now) if machine.is_booked and machine.starts_at else now
    limits.check_lifetime(machine, until, start)
    paid = bool(machine.source and machine.source.traits.paid)
    use = limits.Use(machine.resources["gpus"], machine.usd_per_hour, until, paid, start)
    limits.check_use(machine, use, now)


def keep_machine(user: User, machine_id: UUID) -> Machine:
    """Overrules a restored record, or starts an idle machine's count again."""
    with _changing(user, machine_id) as change:
        machine = change.machine
        if machine.idle_since and not machine.undecided:
            change.note("Kept", f"Asked by {user.username}")
            take_work(change, f"{user.username} kept it.")
            record_on(machine, "kept machine", "It was idle")
    if not machine.undecided:
        return machine
    return claiming(lambda state: _keep_restored(state, user, managed_machine(user, machine_id)))


def _keep_restored(state: FleetState, user: User, machine: Machine) -> Machine:
    """The machines of a launch that wait together are kept together."""
    if not machine.undecided or machine.is_unchecked:
        return machine
    require_project(user, machine.launch)
    if machine.state in ACTIVE and drain_stops(machine.rules, condition_of(machine)):
        raise Conflict(f"{machine.node_name} is being drained, which would stop it. An admin can end the drain.")
    together = machine.launch.machines.filter(undecided="launch", restored="checked").exclude(pk=machine.pk)
    others = list(together) if machine.undecided == "launch" else []
    with deciding(state) as placer:
        for one in (machine, *others):
            _keep(placer, one, user)
    machine.due_at = placer.now
    placer.write(state)
    record_on(machine, "kept machine", f"And {len(others):,} more of its launch" if others else "")
    return machine


def _keep(placer: Placer, machine: Machine, user: User) -> None:
    """One that runs gets a whole time limit, as after a stop and a start, or what bookings and maintenance leave."""
    change, shortened = placer.change_to(machine), ""
    kept = replace(machine.progress.decided(), message="")
    if machine.state in ACTIVE:
        limits.check_lifetime(machine, None, change.now)
        if until := limits.planned_end(machine, change.now):
            until, shortened = end_of_new_limit(placer, machine, until)
        check_limits_until(machine, until, change.now)
        kept = replace(kept, expires_at=until)
    change.move_to(kept)
    change.note("Kept", ". ".join(filter(None, (f"Asked by {user.username}", shortened))))
    tell_owner(change, user, "kept")
