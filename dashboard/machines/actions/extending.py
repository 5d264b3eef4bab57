"""Moving a machine's end later, as far as that delays nobody."""

from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

from dashboard.accounts.access import require_admin, require_member
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict, Invalid, Locked
from dashboard.inventory.models import FleetState
from dashboard.machines.access import managed_machine
from dashboard.machines.actions.lifecycle import check_limits_until, record_on
from dashboard.machines.models import ACTIVE, Machine
from dashboard.machines.notifications import of_extension
from dashboard.machines.scheduling.booking import check_booking_caps
from dashboard.machines.scheduling.longer_runs import make_room_until
from dashboard.machines.scheduling.placing import claiming, deciding
from dashboard.machines.scheduling.privileges import require_project
from dashboard.machines.scheduling.queue import admit_when_changed
from scheduler_core.lifecycle.progress import has_fixed_limit
from scheduler_core.lifecycle.states import State
from scheduler_core.model.durations import duration_text
from scheduler_core.model.requests.scheduling import TIME_LIMIT

LONGEST_RUN = timedelta(days=120)


def extend_machine(user: User, machine_id: UUID, more: timedelta | datetime, *, force: bool = False) -> Machine:
    """By a length of time, or until a moment. With `force`, an admin's, whoever that delays."""
    (require_admin if force else require_member)(user)
    managed_machine(user, machine_id)  # so that nobody who is refused causes a pass
    admit_when_changed()
    return claiming(lambda state: _extend(state, user, managed_machine(user, machine_id), more, force))


def _extend(state: FleetState, user: User, machine: Machine, more: timedelta | datetime, force: bool) -> Machine:
    if TIME_LIMIT in machine.launch.locked:
        raise Locked(why_not_extend(machine), fields=[TIME_LIMIT])
    if (obstacle := why_not_extend(machine)) or machine.expires_at is None:
        raise Conflict(obstacle)
    require_project(user, machine.launch)
    until = machine.expires_at + more if isinstance(more, timedelta) else more
    if until <= machine.expires_at:
        raise Invalid("An extension must end later than the machine does now.", fields=["by"])
    added = duration_text(round((until - machine.expires_at).total_seconds()))
    with deciding(state) as placer:
        change = placer.change_to(machine)
        if until - (machine.started_at or machine.starts_at or placer.now) > LONGEST_RUN:
            raise Invalid(f"One run lasts at most {LONGEST_RUN.days} days. Stop it and start it again.", fields=["by"])
        check_limits_until(machine, until, placer.now)
        if not force:
            make_room_until(placer, machine, until)
        change.move_to(replace(machine.progress.decided(), expires_at=until))
        if machine.is_booked:
            check_booking_caps([machine], machine.resources["gpus"], placer.now)
            machine.remind_at = None
    machine.due_at = placer.now
    overruled = ", whoever it delays" if force else ""
    change.note("Extended", f"By {added}{overruled}, asked by {user.username}")
    if user.pk != machine.launch.owner_id:
        change.notifications.append(of_extension(machine, user.username, added))
    placer.write(state)
    record_on(machine, "extended machine", f"By {added}{overruled}")
    return machine


def why_not_extend(machine: Machine) -> str:
    if TIME_LIMIT in machine.launch.locked:
        locked = f"The template {machine.launch.request.template} locks the time limit, so it cannot be extended."
        return f"{locked} {_renewal(machine)}".strip()
    if machine.state not in (State.WAITING, State.STARTING, State.RUNNING):
        return f"It is {machine.state}, so it has no time to extend."
    if machine.undecided:
        return "It needs a decision after a restore. Keep it first."
    if machine.is_unchecked:
        return "It is from a restored backup, and its node has yet to report on it."
    if has_fixed_limit(machine.launch.request.scheduling):
        return "A preemptible machine ends after 24 hours at the latest. A spot machine can choose its own limit."
    if machine.source and not machine.source.traits.can_extend and machine.expires_at:
        return f"{machine.source_name} enforces the time limit that a machine starts with. Stop it and start it again."
    if machine.expires_at is None:
        return "Its clock starts once it runs." if machine.rules.run_limit else "It has no time limit."
    return ""


def _renewal(machine: Machine) -> str:
    if machine.state not in ACTIVE or not machine.rules.run_limit or not machine.can_be_stopped:
        return ""
    within = ", within its project's maximum lifetime" if machine.launch.project.max_lifetime_seconds else ""
    return f"Stop and Start renew it{within}. The files are kept, but others may take the capacity in between."
