from dashboard.background.leases import is_due
from dashboard.background.registry import Job, every, register
from dashboard.inventory.models import Source
from dashboard.inventory.sync import sync_source
from dashboard.inventory.uploads import discard_old_uploads


def _due_sources() -> list[tuple[int, str]]:
    return [(pk, f"sync-{kind}") for pk, kind in Source.objects.filter(is_due()).values_list("pk", "kind")]


register(Job(sync_source, _due_sources))
every(seconds=600)(discard_old_uploads)
