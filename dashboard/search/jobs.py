from dashboard.background.registry import every
from dashboard.inventory.revisions import fleet_state
from dashboard.live.topics import publish
from dashboard.search.fleet_copy import current_fleet

_announced: object = None


@every(seconds=0.5)
def watch_fleet() -> None:
    """Announces what no thread of this process did: a command's import, or a reading that has gone stale."""
    global _announced
    revision = fleet_state().revision
    with current_fleet() as fleet:
        seen = (revision, [name for name, source in fleet.sources.items() if source.stale])
    if seen != _announced:
        _announced = seen
        publish("nodes", "sources")
