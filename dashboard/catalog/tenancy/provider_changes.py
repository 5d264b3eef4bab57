"""Carrying out, at a source's provider, the changes that its templates and groups are waiting for.

A row holds its change's token from before the first call, so a lost reply or a dead worker only means asking again.
"""

from datetime import timedelta
from typing import Any

from django.db.models import F, Q
from django.utils import timezone

from dashboard.background.leases import Lease, is_due, leased
from dashboard.background.registry import Work
from dashboard.base.transactions import writing
from dashboard.catalog.tenancy import node_groups
from dashboard.catalog.tenancy.models import UNDER_WAY, NodeGroup, NodeTemplate, ProviderWatch, Status
from dashboard.catalog.tenancy.provider_requests import maker_for, making_kinds
from dashboard.catalog.tenancy.provider_survey import take_in
from dashboard.inventory.models import Source
from dashboard.inventory.providers import calling
from dashboard.inventory.revisions import changing_fleet
from dashboard.inventory.sources import request_sync
from scheduler_core.providers.protocol import Denied, ProviderError, Refused
from scheduler_core.providers.tenancy import NodeMaker

LOOK_AGAIN = timedelta(seconds=3)
AFTER_TROUBLE = timedelta(seconds=15)

Row = NodeTemplate | NodeGroup


def watch_source(source_id: int) -> None:
    """One step of each change, and a survey after each reading of the source."""
    with writing():
        if not Source.objects.filter(pk=source_id).exists():
            return
        watch, _ = ProviderWatch.objects.get_or_create(source_id=source_id)
        # Without dispatching it, since this is that run.
        ProviderWatch.objects.filter(source=source_id).update(due_at=timezone.now())
    with leased(ProviderWatch, watch.pk) as lease:
        if lease is None:
            return
        source = lease.row.source
        for row in _waiting(source):
            _step(source, row)
        surveyed = _survey(lease) if source.synced_at != lease.row.surveyed_for else {}
        pauses = [AFTER_TROUBLE if row.problem else LOOK_AGAIN for row in _waiting(source)]
        lease.release(timezone.now() + min(pauses) if pauses else None, **surveyed)


def _waiting(source: Source) -> list[Row]:
    waits = Q(status__in=UNDER_WAY) & ~Q(native_name="")
    return [*source.node_templates.filter(waits), *source.node_groups.filter(waits)]


def _survey(lease: Lease[ProviderWatch]) -> dict[str, Any]:
    source, problem = lease.row.source, ""
    try:
        with calling(source):
            maker = maker_for(source)
            survey = maker.survey()
    except ProviderError as error:
        problem = str(error)
    else:
        with changing_fleet() as state:
            if lease.lock():
                take_in(state, source, maker.project, survey)
    return {"surveyed_for": source.synced_at, "problem": problem}


def _step(source: Source, row: Row) -> None:
    try:
        with calling(source):
            maker = maker_for(source)
            if maker.project != row.native_project:
                raise ProviderError(f"It is in the project {row.native_project}. Point the source back at that one.")
            is_done = _call_for_group(maker, row) if isinstance(row, NodeGroup) else _call_for_template(maker, row)
    except Refused as refusal:
        _end(source, row, str(refusal))
    except ProviderError as error:
        _note(row, problem=str(error))
    else:
        if is_done:
            _end(source, row)
        elif row.problem:
            _note(row, problem="")


def _call_for_template(maker: NodeMaker, template: NodeTemplate) -> bool:
    assert template.token
    if template.status == Status.DELETING:
        return maker.delete_template(template.place, template.token)
    return maker.make_template(template.place, template.as_core(), template.node_type.as_core(), template.token)


def _call_for_group(maker: NodeMaker, group: NodeGroup) -> bool:
    assert group.token
    size, template = group.billed_nodes or 0, group.node_template
    if group.status == Status.DELETING:
        return maker.delete_group(group.place, group.token)
    if group.status == Status.RESIZING:
        return maker.resize_group(group.place, size, node_groups.busy_nodes(group), group.token)
    if not template.is_at_provider:
        raise Denied(f"Its node template {template.name} could not be made. {template.problem}".rstrip())
    if template.status == Status.CREATING:
        return False
    if not group.native_area:
        zone = maker.choose_zone(template.native_area, template.node_type.name)
        with writing():  # the first choice stands, should a frozen worker make another
            NodeGroup.objects.filter(pk=group.pk, native_area="").update(native_area=zone)
        group.refresh_from_db(fields=["native_area"])
    return maker.make_group(group.place, template.place, size, group.token)


def _note(row: Row, **changes: Any) -> bool:
    """False if the change that this is about has ended meanwhile."""
    with writing():
        return bool(type(row).objects.filter(pk=row.pk, token=row.token).update(**changes))


def _end(source: Source, row: Row, refusal: str = "") -> None:
    changes: dict[str, Any] = {"status": Status.READY, "problem": refusal, "token": None, "changed_at": timezone.now()}
    if refusal and row.status == Status.CREATING:
        # Whatever has its name there is not this row's to delete. The next survey brings it in as a row of its own.
        changes |= {"status": Status.INVALID, "native_name": ""}
    if refusal and isinstance(row, NodeGroup):
        changes["billed_nodes"] = row.members.count()
    with changing_fleet() as state:
        if not _note(row, **changes):
            return
        if row.status == Status.DELETING and not refusal:
            if isinstance(row, NodeGroup):
                node_groups.follow_provider(state, row, ())
            row.delete()
        request_sync(source)


def due_sources() -> list[Work]:
    unread = Q(lease_until=None) & ~Q(source__synced_at=None) & ~Q(surveyed_for=F("source__synced_at"))
    due = ProviderWatch.objects.filter(is_due() | unread).values("source")
    sources = Source.objects.filter(Q(pk__in=due) | Q(provider_watch=None), kind__in=making_kinds())
    return [source.work() for source in sources.only(*Source.ROUTED_BY)]
