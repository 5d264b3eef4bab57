from uuid import UUID

from django.utils import timezone

from dashboard.accounts.access import require_member
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict
from dashboard.base.transactions import writing
from dashboard.inventory import claims
from dashboard.inventory.models import Claim, Source
from dashboard.inventory.revisions import changing_fleet
from dashboard.inventory.sources import delete_source
from dashboard.live.topics import publish
from dashboard.machines.access import find_machine, managed_machine
from dashboard.machines.jobs import reconcile_soon
from dashboard.machines.models import Event, Launch, Machine
from scheduler_core.lifecycle.states import Reason, State


def delete_machine(user: User, machine_id: UUID) -> Machine:
    """Asks for the delete. The machine holds its room until its provider confirms that it is gone."""
    require_member(user)
    machine, now = managed_machine(user, machine_id), timezone.now()
    with writing():
        wanted = Machine.objects.filter(pk=machine.id).alive().exclude(state=State.DELETING)
        if wanted.update(state=State.DELETING, state_since=now, reason=Reason.USER, message="", step="", due_at=now):
            asked = f"Asked by {user.username}"
            machine.events.create(kind=Event.Kind.STATE, state=State.DELETING, title="Deleting", message=asked)
            publish("machines", f"machine:{machine.id}")
            reconcile_soon([machine])
        return find_machine(machine.id)


def delete_simulated_source(source: Source) -> None:
    """Takes its machines and their history with it. Nothing of them exists outside our records."""
    with writing():
        with changing_fleet() as state:
            if not Source.objects.filter(pk=source.pk, simulated=True).exists():
                raise Conflict(f"The source {source.name} is not simulated.")
            claims.release(state, Claim.objects.filter(node__source=source))
            source.machines.all().delete()
            Launch.objects.filter(machines=None).delete()
        delete_source(source)
        publish("machines")
