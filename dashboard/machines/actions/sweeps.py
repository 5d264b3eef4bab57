"""What an owner or admin does to a whole sweep."""

from functools import partial

from dashboard.accounts.access import require_member
from dashboard.accounts.audit import record
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict, Forbidden, NotFound
from dashboard.base.transactions import writing
from dashboard.inventory.models import FleetState
from dashboard.machines.actions.launch import unplaced_machine
from dashboard.machines.actions.lifecycle import start_machine, tell_owner, why_not_stop
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.models import Event, Launch, Machine
from dashboard.machines.scheduling.placing import claiming, deciding
from dashboard.machines.scheduling.privileges import require_project, require_standing
from dashboard.machines.scheduling.searches import searches_for
from dashboard.machines.sweeps import UNDER_WAY, jobs_of, standing_of, sweep_name
from scheduler_core.lifecycle.states import Reason, State


def find_sweep(sweep_id: int | str) -> Launch:
    sweeps = Launch.objects.filter(job_count__gt=1).select_related("owner", "project")
    if not (str(sweep_id).isdecimal() and len(str(sweep_id)) < 19 and (sweep := sweeps.filter(pk=sweep_id).first())):
        raise NotFound("There is no such sweep.")
    return sweep


def managed_sweep(user: User, sweep_id: int) -> Launch:
    require_member(user)
    sweep = find_sweep(sweep_id)
    if not (user.is_admin or sweep.owner_id == user.pk):
        raise Forbidden(f"Only admins and the owner of {sweep_name(sweep)}, {sweep.owner}, may do this.")
    return sweep


def cancel_the_rest(user: User, sweep_id: int) -> Launch:
    """Each job ends as it would with its command. One that has no place yet has no files, and is deleted."""
    with writing():
        sweep = managed_sweep(user, sweep_id)
        changes = [MachineChange(job) for job in sweep.machines.alive() if standing_of(job) in UNDER_WAY]
        for change in changes:
            job = change.machine
            stops = job.rules.stops_at_end and not why_not_stop(job)
            ending = job.progress.decided().to(State.STOPPING if stops else State.DELETING, change.now, Reason.USER)
            change.move_to(ending, detail=f"Its sweep was cancelled by {user.username}")
            job.due_at = change.now
            tell_owner(change, user, "stopped" if stops else "deleted")
        if changes:
            save_changes(changes)
            record("cancelled sweep", f"{sweep_name(sweep)} of {sweep.owner}", detail=f"{len(changes):,} jobs")
    return sweep


def run_failed_again(user: User, sweep_id: int) -> Launch:
    """Each joins the queue: a stopped one with its files, and a deleted one as a new machine with its index."""
    sweep = managed_sweep(user, sweep_id)
    claiming(partial(_replace_deleted, user, sweep))
    refusals = []
    for job in jobs_of(sweep):
        if standing_of(job) == "failed" and job.state == State.STOPPED:
            try:
                start_machine(user, job.pk, wait=True, run_again=True)
            except Conflict as refusal:  # which concerns this one alone
                refusals.append(str(refusal))
    if refusals:
        raise Conflict(f"{len(refusals):,} could not be run again, and any others are. {refusals[0]}")
    return sweep


def _replace_deleted(user: User, sweep: Launch, state: FleetState) -> None:
    deleted = [job.pk for job in jobs_of(sweep) if standing_of(job) == "failed" and job.has_ended]
    if not (machines := [_in_place_of(job) for job in sweep.machines.filter(pk__in=deleted)]):
        return
    require_standing(sweep)
    require_project(user, sweep)
    with deciding(state) as placer:
        placer.check_may_wait(machines, searches_for(placer.fleet, machines[0])[-1])
        for machine in machines:
            placer.change_to(machine).note("Waiting", "In place of a machine that failed.", Event.Kind.STATE)
    placer.write(state)
    record("ran failed jobs again", f"{sweep_name(sweep)} of {sweep.owner}", detail=f"{len(machines):,} new machines")


def _in_place_of(job: Machine) -> Machine:
    return unplaced_machine(job.launch, number=job.number, name=job.name, job_run=job.job_run + 1)
