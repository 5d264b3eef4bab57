"""What one call can report on: a host, or a whole source where one call covers that."""

from dataclasses import dataclass, replace

from dashboard.background.registry import Work
from dashboard.inventory.models import Source
from dashboard.machines.models import Machine, MachineQuerySet


@dataclass(frozen=True)
class Place:
    source: Source
    node_name: str

    @property
    def key(self) -> str:
        return f"{self.source.pk}/{self.node_name}"

    @property
    def machines(self) -> MachineQuerySet:
        placed = _placed().filter(source=self.source)
        return placed.filter(node_name=self.node_name) if self.source.provider.watched_by_node else placed

    def work(self, delay_seconds: float = 0, *, is_failing: bool = False) -> Work:
        """Hosts that fail have a share of their own, so that those which answer need not wait for them."""
        waits_on = f"{self.source.name}, failing" if is_failing else self.source.name
        return replace(self.source.work(), key=self.key, waits_on=waits_on, delay_seconds=delay_seconds)


def place_of(source: Source, node_name: str) -> Place:
    return Place(source, node_name if source.provider.watched_by_node else "")


def place_named(key: str) -> Place | None:
    source_id, _, node_name = key.partition("/")
    source = Source.objects.filter(pk=source_id).first()
    return Place(source, node_name) if source else None


def places(**of_machines: object) -> set[Place]:
    """Where real machines are. With none, that is one query."""
    real = Source.objects.filter(simulated=False)
    found = set(_placed().filter(source__in=real, **of_machines).values_list("source", "node_name").distinct())
    sources = Source.objects.in_bulk({source_id for source_id, _ in found})
    return {place_of(sources[source_id], node_name) for source_id, node_name in found if source_id in sources}


def _placed() -> MachineQuerySet:
    return Machine.objects.alive().filter(attempt__isnull=False).order_by()
