"""What a machine's node is going through, as the lifecycle needs to know it."""

from django.db.models import F, QuerySet

from dashboard.background.leases import wake
from dashboard.base.compiled import compiled
from dashboard.base.transactions import writing
from dashboard.fleet.cache import current_fleet
from dashboard.inventory import stored_nodes
from dashboard.inventory.models import Node, Reading
from dashboard.machines.models import Machine
from scheduler_core.lifecycle.progress import NodeCondition
from scheduler_core.lifecycle.states import State


def condition_of(machine: Machine) -> NodeCondition:
    """From the database and not the Fleet, so that loading a large import cannot delay an expiry."""
    node = next(iter(_node(machine.node_id or 0)), None)
    if node is None or machine.source is None:
        return NodeCondition()
    moves = machine.source.traits.moves
    return NodeCondition(
        draining=node.draining,
        # A real machine's own provider says whether it runs; a reading that calls its node down may be wrong.
        failed=machine.simulated and (node.failed or _reported_down(node)),
        moves=moves,
        simulated=machine.simulated,
        stops=machine.can_be_stopped,
        binds=bool(node.membership and node.membership["tenancy"]["minimal_servers"]),
    )


@compiled
def _node(node_id: int) -> QuerySet[Node]:
    return Node.objects.filter(pk=node_id)


@compiled
def _latest_reading(node_id: int) -> QuerySet[Reading]:
    return Reading.objects.filter(node=node_id, number__lte=F("source__published_number")).order_by("-number")[:1]


def _reported_down(node: Node) -> bool:
    """A node that was only left out of a file keeps its machines."""
    reading = next(iter(_latest_reading(node.pk)), None)
    return bool(reading and not reading.withdrawn and stored_nodes.decode(reading.data).status == "down")


def wake_machines_on_failed_nodes() -> None:
    """Simulated machines are not watched, so an import that calls their node down has to wake them."""
    running = Machine.objects.filter(simulated=True, state=State.RUNNING).order_by()
    if not (node_ids := set(running.values_list("node_id", flat=True).distinct())):
        return
    with current_fleet() as fleet:
        down = [pk for pk in node_ids if pk and (entry := fleet.entry(pk)) and entry.node.status == "down"]
    if down:
        with writing():
            wake(running.filter(node_id__in=down))
