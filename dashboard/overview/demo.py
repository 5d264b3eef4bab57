"""The simulated fleet that shows what Nodeyard does before any hardware is connected."""

from dashboard.base.refusals import Conflict
from dashboard.inventory.models import Source
from dashboard.inventory.sources import DEMO_NAME, import_nodes, source_named
from dashboard.machines.deleting import delete_simulated_source
from dashboard.search.history import make_up_history
from scheduler_core.providers.demo import demo_inventory, demo_load


def add_demo() -> Source:
    """Leaves a demo that is already there, and its machines, as they are."""
    if existing := Source.objects.filter(name__iexact=DEMO_NAME).first():
        if not existing.simulated:
            raise Conflict(f"The name {existing.name} is taken by a source that is not simulated. Delete that first.")
        return existing
    source = import_nodes(DEMO_NAME, demo_inventory(), simulate=True)
    make_up_history(source, demo_load)
    return source


def remove_demo() -> None:
    delete_simulated_source(source_named(DEMO_NAME))
