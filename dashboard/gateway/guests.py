"""An owner lets a colleague into one machine, or no longer."""

from uuid import UUID

from django.utils import timezone

from dashboard.accounts.access import require_member
from dashboard.accounts.models import MailTopic, User
from dashboard.base.refusals import Conflict, Forbidden, Invalid, NotFound
from dashboard.base.transactions import writing
from dashboard.live.topics import publish
from dashboard.machines.access import find_machine
from dashboard.machines.actions.lifecycle import record_on
from dashboard.machines.models import Machine
from dashboard.notifications.sending import notify
from scheduler_core.lifecycle.states import State

MAX_GUESTS = 50


@writing()
def add_guest(user: User, machine_id: UUID, username: str) -> Machine:
    require_member(user)
    machine = find_machine(machine_id)
    if machine.launch.owner_id != user.pk:
        raise Forbidden(f"Only the owner of {machine.name}, {machine.launch.owner}, may let someone in.")
    guest = _named(username)
    if machine.guests.contains(guest):
        return machine
    _check_may_enter(guest, machine)
    machine.guests.add(guest)
    record_on(machine, "added a guest to", guest.username)
    notify(
        guest.pk,
        key=f"guest:{machine.id}:{timezone.now().timestamp()}",
        title=f"{user} added you as a guest to {machine.name}",
        text="A guest may use a machine's terminal, apps and ssh.",
        path=machine.get_absolute_url(),
        simulated=machine.simulated,
        topic=MailTopic.PEOPLE,
    )
    _pass_keys_on(machine)
    return machine


@writing()
def remove_guest(user: User, machine_id: UUID, username: str) -> Machine:
    machine, guest = find_machine(machine_id), User.named(username)
    if not (machine.is_managed_by(user) or guest == user):
        raise Forbidden(f"Only admins and the owner of {machine.name}, {machine.launch.owner}, may remove a guest.")
    if machine.guests.contains(guest := guest or _named(username)):
        machine.guests.remove(guest)
        record_on(machine, "removed a guest from", guest.username)
        _pass_keys_on(machine)
    return machine


def _named(username: str) -> User:
    if not (user := User.named(username)):
        raise NotFound(f"There is no user named {username.strip()[:150]}.")
    return user


def _check_may_enter(guest: User, machine: Machine) -> None:
    if guest.pk == machine.launch.owner_id:
        raise Invalid("You own this machine, so you need not be its guest.", fields=["username"])
    if machine.has_ended:
        raise Conflict(f"{machine.name} is {machine.state}.")
    if not guest.is_active:
        raise Conflict(f"The user {guest} is disabled.")
    if not guest.may_launch:
        raise Forbidden(f"{guest} is a viewer, and viewers enter no machine.")
    if guest.role not in machine.guest_roles:
        raise Forbidden(f"{machine.name} is a plain process, which is not isolated, so only admins can be its guests.")
    if machine.guests.count() >= MAX_GUESTS:
        raise Conflict(f"A machine may have at most {MAX_GUESTS} guests.")


def _pass_keys_on(machine: Machine) -> None:
    publish("machines", f"machine:{machine.id}")
    if machine.state == State.RUNNING:
        machine.due_at = timezone.now()
        machine.save(update_fields=["due_at"])
