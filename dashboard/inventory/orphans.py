"""What has this installation's tag and no open attempt: after a restore, or where a clean-up keeps failing."""

from collections.abc import Mapping

from django.urls import reverse
from django.utils import timezone

from dashboard.accounts.audit import record
from dashboard.background.dispatching import dispatch
from dashboard.background.leases import wake
from dashboard.base.refusals import NotFound
from dashboard.base.transactions import writing
from dashboard.inventory.models import Orphan, Source
from dashboard.inventory.providers import without_secrets
from dashboard.live.topics import publish
from dashboard.notifications.sending import notify_admins
from scheduler_core.providers.protocol import Listed


def replace_found(source: Source, found: Mapping[str, Listed]) -> None:
    texts = {key: without_secrets(source, listed.description or listed.node_name) for key, listed in found.items()}
    stored = dict(source.orphans.values_list("attempt_id", "description"))
    if stored == texts:
        return
    with writing():
        if not Source.objects.filter(pk=source.pk).exists():
            return
        source.orphans.filter(attempt_id__in=stored.keys() - texts.keys()).delete()
        for key, text in texts.items() - stored.items():
            source.orphans.update_or_create(attempt_id=key, defaults={"description": text})
        if new := texts.keys() - stored.keys():
            _tell_admins(source, min(new), len(texts))
        if stored.keys() != texts.keys():
            _read_again(source.pk)
        publish("sources")


def _read_again(source_id: int) -> None:
    """A reading counts what the orphans hold."""
    wake(Source.objects.filter(pk=source_id))


def _tell_admins(source: Source, first_id: str, count: int) -> None:
    what = "A machine" if count == 1 else f"{count} machines"
    notify_admins(
        key=f"orphan:{source.pk}:{first_id[:64]}",
        title=f"{what} without a record on {source.name}",
        text="Nodeyard made it, but has no live record of it. Until deleted, it holds capacity and may cost money.",
        path=reverse("inventory:list"),
    )


def request_delete(source: Source, attempt_id: str) -> Orphan:
    with writing():
        if source.orphans.filter(attempt_id=attempt_id, deleting=False).exists():
            record("deleted orphan", f"{attempt_id} of {source}")
        if not source.orphans.filter(attempt_id=attempt_id).update(deleting=True, problem=""):
            raise NotFound(f"The source {source.name} has no orphan with that id. It may be gone already.")
        Source.objects.filter(pk=source.pk).update(orphan_scan_due_at=timezone.now())
        dispatch("scan_for_orphans", source.work())
        publish("sources")
        return source.orphans.get(attempt_id=attempt_id)


def note_outcome(orphan: Orphan, gone: bool, problem: str) -> None:
    """Of one try to delete it."""
    row = Orphan.objects.filter(pk=orphan.pk)
    with writing():
        if gone:
            row.delete()
            _read_again(orphan.source_id)
        else:
            row.update(deleting=True, problem=problem)
        publish("sources")
