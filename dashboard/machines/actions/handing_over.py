"""An admin gives a machine to another user."""

from copy import copy
from uuid import UUID

from dashboard.accounts.access import require_admin
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict
from dashboard.inventory.models import Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.live.topics import publish
from dashboard.machines import runs
from dashboard.machines.access import find_machine
from dashboard.machines.actions.lifecycle import check_limits_until, record_on
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.logging_in import choose_key, why_keys_stay
from dashboard.machines.models import Holding, Launch, Machine
from dashboard.machines.notifications import of_hand_over
from dashboard.machines.scheduling import limits
from dashboard.machines.scheduling.privileges import PRIVILEGED_FIELDS, projects_open_to
from scheduler_core.lifecycle.states import State
from scheduler_core.model.source import PLAIN_PROCESS
from scheduler_core.providers.mounts import Mount, read_mount


def hand_over(admin: User, machine_id: UUID, heir: User) -> Machine:
    require_admin(admin)
    with changing_fleet() as state:
        machine = find_machine(machine_id)
        earlier = machine.launch
        if earlier.owner == heir:
            return machine
        if obstacle := why_not_hand_over(machine) or _why_not_to(heir, machine):
            raise Conflict(obstacle)
        record_on(machine, "handed over machine", f"To {heir}")
        machine.guests.clear()  # they were the old owner's
        change = MachineChange(machine)
        machine.launch, machine.due_at = _launch_for(heir, earlier), change.now
        if machine.is_booked:  # whose limits are not checked again at its start
            check_limits_until(machine, machine.expires_at, change.now)
        if machine.holding == Holding.ALL:
            limits.check_use(machine, limits.Use(machine.resources["gpus"]), change.now)
            runs.record([machine.id], [machine], change.now)  # the hours so far stay the old owner's
        change.note(f"Handed to {heir}", f"From {earlier.owner}, by {admin}")
        change.notifications += of_hand_over(machine, admin, earlier.owner)
        save_changes([change], state)
        if not Machine.objects.filter(launch=earlier).alive().exists():
            Launch.objects.filter(pk=earlier.pk).update(encrypted_key="")
        Launch.objects.filter(pk=earlier.pk, machines=None).delete()
        publish(f"machines-of:{earlier.owner_id}")
    return machine


def why_not_hand_over(machine: Machine) -> str:
    if machine.has_ended or machine.state == State.DELETING:
        return f"{machine.name} is {machine.state}, so it cannot be handed over."
    if cause := why_keys_stay(machine):
        return f"{machine.name} cannot change hands. {cause}"
    return ""


def why_only_admins(machine: Machine) -> str:
    """It holds something that a member could not have launched with, and that an admin can reach anyway."""
    if machine.runtime == PLAIN_PROCESS:
        return "It is a plain process, so only an admin may have it."
    launch, mounts = machine.launch, mounts_of(machine.source) if machine.source else []
    if any(mount.personal for mount in mounts):
        return f"It mounts a personal folder of {launch.owner}, so only an admin may have it."
    # A member's mounts and rights are checked when the machine is made, and an admin's never are.
    if launch.owner_was_admin and (mounts or any(getattr(launch.request.machine, one) for one in PRIVILEGED_FIELDS)):
        return "It was launched with an admin's mounts or rights, so only an admin may have it."
    return ""


def mounts_of(source: Source) -> list[Mount]:
    return [read_mount(line) for line in getattr(source.readable_settings, "mounts", ())]


def _why_not_to(heir: User, machine: Machine) -> str:
    if not (heir.is_active and heir.may_launch):
        return f"{heir} may not launch, and so cannot have a machine."
    if machine.launch.project not in projects_open_to(heir):
        return f"{heir} is not in the project {machine.launch.project}. Add them to it first."
    return "" if heir.is_admin else why_only_admins(machine)


def _launch_for(heir: User, earlier: Launch) -> Launch:
    """A copy with keys of its own, since the launch's other machines stay whose they are."""
    launch = copy(earlier)
    launch.pk, launch.owner, launch.request_id, launch.encrypted_key = None, heir, None, ""
    launch.encrypted_env = ""
    launch.owner_was_admin &= heir.is_admin
    choose_key(launch, None)
    launch.save()
    return launch
