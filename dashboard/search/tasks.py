from django.utils import timezone

from dashboard.background.registry import every
from dashboard.fleet.cache import current_fleet
from dashboard.inventory.revisions import fleet_state
from dashboard.live.topics import publish
from dashboard.search.history import HOUR, take_snapshots, thin_snapshots

_announced: object = None


def watch_fleet() -> None:
    """Announces what no thread of this process did: a command's import, or a reading that has gone stale."""
    global _announced
    revision = fleet_state().revision
    with current_fleet() as fleet:
        seen = (revision, [name for name, source in fleet.sources.items() if source.stale])
    if seen != _announced:
        _announced = seen
        publish("nodes", "sources")


def record_history() -> None:
    take_snapshots(timezone.now())


def thin_history() -> None:
    thin_snapshots(timezone.now())


every(5, watch_fleet, in_every_process=True)
# Far more often than snapshots are due, so that a new source gets its first soon and no period is skipped.
every(15, record_history)
every(HOUR, thin_history)
