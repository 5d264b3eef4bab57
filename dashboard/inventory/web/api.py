from datetime import datetime
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.models import User
from dashboard.base.api_puts import require_same_name
from dashboard.base.api_schemas import Body
from dashboard.base.paging import Listing, Window
from dashboard.base.refusals import Invalid, NotFound
from dashboard.inventory import orphans, server_groups, sources
from dashboard.inventory.configuring import try_connection
from dashboard.inventory.models import Orphan, ServerGroup, Source
from dashboard.inventory.stored_settings import secret_names
from scheduler_core.model.node import GroupPolicy
from scheduler_core.model.source import caveats_told
from scheduler_core.providers.protocol import Finding

router = Router(tags=["Sources and server groups"])

Interval = Annotated[int, Field(ge=sources.MIN_SYNC_SECONDS, le=sources.MAX_SYNC_SECONDS)]


class WholeSource(Body):
    name: str | None = None
    kind: str
    config: dict[str, Any] = {}
    allow_launch: bool | None = None
    projects: list[str] = Field([], max_length=1000)
    sync_seconds: Interval | None = None


class SourceIn(WholeSource):
    name: str


class SourceChange(Body):
    name: str | None = None
    kind: str | None = None
    config: dict[str, Any] | None = None
    allow_launch: bool | None = None
    projects: list[str] | None = Field(None, max_length=1000)
    sync_seconds: Interval | None = Field(None, description="null restores the kind's own interval")


class SourceOut(BaseModel):
    name: str
    kind: str
    config: dict[str, Any]
    allow_launch: bool
    simulated: bool
    projects: list[str]
    status: str
    error: str | None
    synced_at: datetime | None
    node_count: int
    runtime: str
    caveats: list[str]
    sync_seconds: float | None
    progress: str | None
    warnings: list[str]


class OrphanOut(BaseModel):
    id: str
    description: str
    found_at: datetime
    deleting: bool
    problem: str


class FindingsOut(BaseModel):
    ok: bool
    findings: list[Finding]


def source_out(user: User, source: Source) -> SourceOut:
    settings, secrets = source.readable_settings, secret_names(source.provider.config)
    return SourceOut(
        name=source.name,
        kind=source.kind,
        config=settings.model_dump(mode="json", exclude=secrets) if settings else source.config,
        allow_launch=source.allow_launch,
        simulated=source.simulated,
        projects=[project.name for project in source.projects.all()],
        status=source.status,
        error=source.error or None,
        synced_at=source.synced_at,
        node_count=source.node_count,
        runtime=source.traits.runtime,
        caveats=list(caveats_told(source.traits.runtime, source.traits.caveats, to_admin=user.is_admin)),
        sync_seconds=source.interval_seconds if source.reads_itself else None,
        progress=source.progress or None,
        warnings=source.warnings,
    )


@router.get("/sources", response=Listing[SourceOut])
def list_sources(request: UserRequest, window: Query[Window]) -> dict[str, Any]:
    return window.of(Source.objects.prefetch_related("projects"), partial(source_out, request.user))


@router.post("/sources", response={201: SourceOut})
def add_source(request: UserRequest, body: SourceIn) -> Status[SourceOut]:
    require_admin(request.user)
    return Status(201, source_out(request.user, sources.add_source(**body.model_dump())))


@router.get("/sources/{name}", response=SourceOut)
def read_source(request: UserRequest, name: str) -> SourceOut:
    return source_out(request.user, sources.source_named(name))


@router.put("/sources/{name}", response={200: SourceOut, 201: SourceOut})
def put_source(request: UserRequest, name: str, body: WholeSource) -> Status[SourceOut]:
    """Creates or replaces it. What is left out returns to its default, but for secrets, which stay."""
    require_admin(request.user)
    require_same_name(name, body.name)
    if not (source := Source.objects.filter(name=name).first()):
        return Status(201, source_out(request.user, sources.add_source(name, **body.model_dump(exclude={"name"}))))
    if body.kind != source.kind:
        raise Invalid("A source's kind cannot change. Add a new source instead.", fields=["kind"])
    sources.change_source(
        source,
        config=dict.fromkeys(source.config) | body.config,
        allow_launch=source.provider.open_at_first if body.allow_launch is None else body.allow_launch,
        projects=body.projects,
        sync_seconds=body.sync_seconds or 0,
    )
    return Status(200, source_out(request.user, source))


@router.patch("/sources/{name}", response=SourceOut)
def change_source(request: UserRequest, name: str, body: SourceChange) -> SourceOut:
    require_admin(request.user)
    source = sources.source_named(name)
    if body.name not in (None, source.name) or body.kind not in (None, source.kind):
        raise Invalid("A source's name and kind cannot change. Add a new source instead.", fields=["name", "kind"])
    interval = (body.sync_seconds or 0) if "sync_seconds" in body.model_fields_set else None
    sources.change_source(
        source, config=body.config, allow_launch=body.allow_launch, projects=body.projects, sync_seconds=interval
    )
    return source_out(request.user, source)


@router.delete("/sources/{name}", response={204: None})
def delete_source(request: UserRequest, name: str) -> Status[None]:
    require_admin(request.user)
    sources.delete_source(sources.source_named(name))
    return Status(204, None)


@router.post("/sources/{name}/sync", response={202: SourceOut})
def sync_source(request: UserRequest, name: str) -> Status[SourceOut]:
    require_admin(request.user)
    source = sources.source_named(name)
    sources.ask_for_reading(source)
    return Status(202, source_out(request.user, source))


@router.post("/sources/{name}/test", response=FindingsOut)
def check_source(request: UserRequest, name: str) -> FindingsOut:
    """Tries the connection and the rights that reading and launching need. Changes nothing."""
    require_admin(request.user)
    findings = try_connection(sources.source_named(name))
    return FindingsOut(ok=all(finding.tone != "bad" for finding in findings), findings=findings)


@router.get("/sources/{name}/orphans", response=Listing[OrphanOut])
def list_orphans(request: UserRequest, name: str, window: Query[Window]) -> dict[str, Any]:
    """Machines that carry this installation's tag and have no record."""
    require_admin(request.user)
    return window.of(sources.source_named(name).orphans.all(), _orphan_fields)


@router.delete("/sources/{name}/orphans/{id}", response={202: OrphanOut})
def delete_orphan(request: UserRequest, name: str, id: str) -> Status[dict[str, Any]]:
    require_admin(request.user)
    return Status(202, _orphan_fields(orphans.request_delete(sources.source_named(name), id)))


def _orphan_fields(orphan: Orphan) -> dict[str, Any]:
    return {name: getattr(orphan, name) for name in OrphanOut.model_fields} | {"id": orphan.attempt_id}


GroupName = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]*$")]
PerHost = Annotated[int, Field(ge=1, le=1_000_000)]


class GroupIn(Body):
    name: GroupName
    policy: GroupPolicy
    max_server_per_host: PerHost | None = None


class GroupChange(Body):
    """The defaults stand for fields left out, which keep their value."""

    name: GroupName = ""
    policy: GroupPolicy = "affinity"
    max_server_per_host: PerHost | None = None


class GroupOut(BaseModel):
    id: UUID
    name: str
    policy: str
    max_server_per_host: int | None
    members: list[str]


def group_out(group: ServerGroup) -> GroupOut:
    members = dict.fromkeys([*group.reported_members, *(str(claim.id) for claim in group.claims.all())])
    return GroupOut(
        id=group.id,
        name=group.name,
        policy=group.policy,
        max_server_per_host=group.max_server_per_host,
        members=list(members),
    )


def _group(group_id: UUID) -> ServerGroup:
    if group := ServerGroup.objects.filter(pk=group_id).first():
        return group
    raise NotFound(f"There is no server group with the id {group_id}.")


@router.get("/server-groups", response=Listing[GroupOut])
def list_groups(request: UserRequest, window: Query[Window]) -> dict[str, Any]:
    return window.of(ServerGroup.objects.prefetch_related("claims"), group_out)


@router.post("/server-groups", response={201: GroupOut})
def add_group(request: UserRequest, body: GroupIn) -> Status[GroupOut]:
    return Status(201, group_out(server_groups.save_group(request.user, ServerGroup(**body.model_dump()))))


@router.get("/server-groups/{uuid:id}", response=GroupOut)
def read_group(request: UserRequest, id: UUID) -> GroupOut:
    return group_out(_group(id))


@router.patch("/server-groups/{uuid:id}", response=GroupOut)
def change_group(request: UserRequest, id: UUID, body: GroupChange) -> GroupOut:
    group = _group(id)
    for name in body.model_fields_set:
        setattr(group, name, getattr(body, name))
    return group_out(server_groups.save_group(request.user, group))


@router.delete("/server-groups/{uuid:id}", response={204: None})
def delete_group(request: UserRequest, id: UUID) -> Status[None]:
    server_groups.delete_group(request.user, _group(id))
    return Status(204, None)
