"""Reading a source that reads itself."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta

from django.dispatch import Signal
from django.utils import timezone

from dashboard.background.clock import Jump
from dashboard.background.dispatching import dispatch
from dashboard.background.leases import leased
from dashboard.base.refusals import Conflict
from dashboard.base.transactions import recording, writing
from dashboard.inventory.claims import under_claim_ids
from dashboard.inventory.models import Source
from dashboard.inventory.pricing import with_prices
from dashboard.inventory.providers import calling, reader_for, without_secrets
from dashboard.inventory.readings import store_reading
from dashboard.inventory.revisions import changing_fleet
from dashboard.inventory.sources import pass_prices_on
from dashboard.live.topics import publish
from scheduler_core.providers.protocol import Busy, ProviderError

RETRY_SECONDS = 120  # after a failure, where the interval is longer
LONGEST_WAIT_SECONDS = 3600  # whatever a provider asks for
PROGRESS_SECONDS = 1

disks_measured = Signal()  # with `uses`, for the app above that has the machines
cards_measured = Signal()  # with `source` and `uses`, for the one that keeps samples
logger = logging.getLogger(__name__)


def sync_source(source_id: int) -> None:
    """A failure keeps the last good reading, which goes stale in its own time."""
    with leased(Source, source_id) as lease:
        if lease is None:
            return
        source, error, seconds = lease.row, "", lease.row.interval_seconds
        if not source.reads_itself:  # since its settings changed
            lease.release(None, status=Source.Status.OK, error="")
            return
        try:
            _read_and_store(source)
        except (ProviderError, Conflict) as failure:
            asked = min(failure.wait_seconds, LONGEST_WAIT_SECONDS) if isinstance(failure, Busy) else 0
            error, seconds = str(failure), max(min(seconds, RETRY_SECONDS), asked)
        except Exception:
            logger.exception("The reading of the source %s could not be stored", source.name)
            error = "Its reading could not be stored. The server's log has the cause."
        outcome = {"status": Source.Status.ERROR, "error": error} if error else {}
        lease.release(timezone.now() + timedelta(seconds=seconds), progress="", **outcome)
        publish("sources")
        if source.provider.launcher and not error:
            dispatch("scan_for_orphans", source.work())
        if source.provider.node_maker and not error:
            dispatch("tend_node_groups", source.work())


def _read_and_store(source: Source) -> None:
    began, report = timezone.now(), _reporter(source)
    with calling(source):
        inventory = reader_for(source, report).read()
    inventory = under_claim_ids(inventory)
    if source.provider.only_one:
        # A laptop's name changes with its network. As a new node it would offer what its machines hold.
        with writing():
            source.nodes.update(name=inventory.nodes[0].name)
    if source.provider.paid:
        inventory = with_prices(source, inventory)
    report(f"Storing {len(inventory.nodes):,} {source.noun}s")
    if store_reading(source, inventory, began):
        pass_prices_on(source)
    if inventory.disk_uses:
        disks_measured.send(Source, uses=inventory.disk_uses)
    if any(inventory.card_uses.values()):
        cards_measured.send(Source, source=source, uses=inventory.card_uses)


def _reporter(source: Source) -> Callable[[str], None]:
    """Silent at first, so that a quick reading writes nothing."""
    quiet_until = time.monotonic() + PROGRESS_SECONDS

    def report(text: str) -> None:
        nonlocal quiet_until
        if time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + PROGRESS_SECONDS
            with recording():
                Source.objects.filter(pk=source.pk, epoch=source.epoch).update(progress=without_secrets(source, text))
                publish("sources")

    return report


def move_reading_times(jump: Jump) -> None:
    """A reading from the future gets its real age back. One that looks old is stale until the next, now due."""
    with changing_fleet():
        for source in Source.objects.filter(synced_at__gt=jump.now):
            read_at = min((source.synced_at or jump.now) + jump.by, jump.now)
            Source.objects.filter(pk=source.pk).update(synced_at=read_at)
        Source.objects.update(orphan_scan_due_at=None)
        publish("sources")
