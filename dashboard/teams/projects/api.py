from typing import Annotated, Any

from ninja import Query, Router, Status
from pydantic import BaseModel, BeforeValidator, Field, StrictBool

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.models import Project
from dashboard.base.api_puts import PutQuery, require_same_name
from dashboard.base.api_schemas import Body
from dashboard.base.paging import Listing, Window
from dashboard.base.refusals import Invalid, NotFound
from dashboard.teams.projects import changes

router = Router(tags=["Projects"])

Limit = Annotated[float, Field(ge=0, le=changes.MAX_LIMIT, strict=True)]
Lifetime = Annotated[float, BeforeValidator(changes.lifetime_seconds, json_schema_input_type=float | str)]
IdleTime = Annotated[float, BeforeValidator(changes.idle_seconds, json_schema_input_type=float | str)]
TimeAhead = Annotated[float, BeforeValidator(changes.ahead_seconds, json_schema_input_type=float | str)]


class ProjectFields(Body):
    """`null` clears a limit. In a change, what is left out stays."""

    members: list[str] = Field([], max_length=10_000)
    max_gpus: Limit | None = None
    max_gpus_per_member: Limit | None = None
    monthly_budget_usd: Limit | None = None
    max_lifetime: Lifetime | None = None
    max_idle: IdleTime | None = None
    max_booking_ahead: TimeAhead | None = None
    max_booked_gpu_hours: Limit | None = None
    templates_only: StrictBool | None = None

    def limits(self, *, left_out_too: bool = False) -> dict[str, Any]:
        names = set(ProjectFields.model_fields) if left_out_too else self.model_fields_set
        given = {name: getattr(self, name) for name in names - {"name", "members"}}
        for name in given.keys() & changes.DURATIONS:
            given[f"{name}_seconds"] = given.pop(name)
        if "templates_only" in given:
            given["templates_only"] = bool(self.templates_only)
        return given


class ProjectIn(ProjectFields):
    name: str


class ProjectChange(ProjectFields):
    name: str | None = None


class ProjectOut(BaseModel):
    name: str
    members: list[str]
    max_gpus: float | None
    max_gpus_per_member: float | None
    monthly_budget_usd: float | None
    max_lifetime: float | None = Field(description="Seconds")
    max_idle: float | None = Field(description="Seconds")
    max_booking_ahead: float | None = Field(description="Seconds")
    max_booked_gpu_hours: float | None
    templates_only: bool


def project_out(project: Project) -> ProjectOut:
    return ProjectOut(
        name=project.name,
        members=sorted(user.username for user in project.members.all()),
        max_gpus=project.max_gpus,
        max_gpus_per_member=project.max_gpus_per_member,
        monthly_budget_usd=project.monthly_budget_usd,
        max_lifetime=project.max_lifetime_seconds,
        max_idle=project.max_idle_seconds,
        max_booking_ahead=project.max_booking_ahead_seconds,
        max_booked_gpu_hours=project.max_booked_gpu_hours,
        templates_only=project.templates_only,
    )


@router.get("/projects", response=Listing[ProjectOut])
def list_projects(request: UserRequest, window: Query[Window]) -> dict[str, Any]:
    return window.of(Project.objects.order_by("name").prefetch_related("members"), project_out)


@router.post("/projects", response={201: ProjectOut})
def add_project(request: UserRequest, body: ProjectIn) -> Status[ProjectOut]:
    require_admin(request.user)
    return Status(201, project_out(changes.add_project(body.name, body.limits(), body.members)))


@router.get("/projects/{name}", response=ProjectOut)
def read_project(request: UserRequest, name: str) -> ProjectOut:
    return project_out(changes.project_named(name))


@router.put("/projects/{name}", response={200: ProjectOut, 201: ProjectOut})
def put_project(request: UserRequest, name: str, body: ProjectChange, query: Query[PutQuery]) -> Status[ProjectOut]:
    """Creates or replaces it. A limit that is left out is cleared. Without `members`, they stay."""
    require_admin(request.user)
    require_same_name(name, body.name)
    limits, members = body.limits(left_out_too=True), body.members if "members" in body.model_fields_set else None
    with query.writing():
        try:
            return Status(200, project_out(changes.change_project(name, limits, members)))
        except NotFound:
            return Status(201, project_out(changes.add_project(name, limits, body.members)))


@router.patch("/projects/{name}", response=ProjectOut)
def change_project(request: UserRequest, name: str, body: ProjectChange) -> ProjectOut:
    """A budget that is spent already stops the project's paid machines. Other limits bind the next launch."""
    require_admin(request.user)
    if body.name is not None and body.name.lower() != changes.project_named(name).name.lower():
        raise Invalid("A project's name cannot change. Add a new project instead.", fields=["name"])
    members = body.members if "members" in body.model_fields_set else None
    return project_out(changes.change_project(name, body.limits(), members))


@router.delete("/projects/{name}", response={204: None})
def delete_project(request: UserRequest, name: str) -> Status[None]:
    require_admin(request.user)
    changes.delete_project(name)
    return Status(204, None)
