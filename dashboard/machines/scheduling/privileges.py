"""What is settled before a launch looks for capacity: its project, and the sources that would let it have its way."""

from dashboard.accounts.models import Project, User
from dashboard.base.refusals import Forbidden, Invalid
from dashboard.catalog.resolving import resolve_request
from dashboard.inventory.models import Source, all_sources
from dashboard.machines.logging_in import owners_keys
from dashboard.machines.models import Launch
from dashboard.machines.scheduling.limits import check_template
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request, named_sources
from scheduler_core.model.ssh_keys import generate_key

PRIVILEGED_FIELDS = ("instance_permission_set", "aws_security_group", "aws_subnet_id")


def project_for(user: User, name: str | None, request: Request, node_id: int | None) -> Project:
    open_to_user = projects_open_to(user)
    project = usual_project(open_to_user, request, node_id) if name is None else _named(open_to_user, name)
    check_template(project, request)
    return project


def projects_open_to(user: User) -> list[Project]:
    """`default` first, then by name."""
    projects = (Project.objects if user.is_admin else user.projects).order_by("name")
    return sorted(projects, key=lambda project: project.name != Project.DEFAULT_NAME)


def require_project(user: User, launch: Launch) -> None:
    """Someone who has left a project may stop or delete their machines there, but spend no more of it."""
    if launch.project not in projects_open_to(user):
        raise Forbidden(f"You are no longer in the project {launch.project.name}. Ask an admin to do this for you.")


def require_standing(launch: Launch) -> None:
    """Rights that were taken away while a launch waited."""
    owner, project = launch.owner, launch.project
    if not (owner.is_active and owner.may_launch):
        raise Forbidden(f"Its owner, {owner.username}, may no longer launch.")
    if not owner.is_admin and not project.members.filter(pk=owner.pk).exists():
        raise Forbidden(f"Its owner, {owner.username}, is no longer in the project {project.name}.")


def _named(open_to_user: list[Project], name: str) -> Project:
    if project := next((one for one in open_to_user if one.name == name), None):
        return project
    if name.isprintable() and Project.objects.filter(name=name).exists():
        raise Forbidden(f"You are not a member of the project {name}.")
    raise Invalid(f"project: there is no project named {name}.", fields=["project"])


def usual_project(open_to_user: list[Project], request: Request, node_id: int | None) -> Project:
    """The first, unless the source that the launch asks for was given only to another."""
    if not open_to_user:
        raise Forbidden("You are in no project, so you cannot launch. Ask an admin to add you to one.")
    if len(open_to_user) == 1 or not (node_id or request.filters.sources or request.machine.cloud):
        return open_to_user[0]
    sources = Source.objects.filter(nodes=node_id) if node_id else Source.objects.all()
    given_to = [set(one.projects.all()) for one in sources.prefetch_related("projects") if _is_meant(one, request)]
    return next((one for one in open_to_user if any(not some or one in some for some in given_to)), open_to_user[0])


def _is_meant(source: Source, request: Request) -> bool:
    named = named_sources(request)
    return request.machine.cloud in (None, source.kind) and (not named or source.name.casefold() in named)


def check_named_sources(request: Request, launch: Launch, node_id: int | None) -> None:
    """A request that every source it names would refuse is invalid, and waiting for capacity would not help it."""
    objections = []
    if not (node_id or named_sources(request) or request.machine.cloud):
        return
    open_sources = (one for one in all_sources() if one.allow_launch)
    for source in Source.objects.filter(nodes=node_id) if node_id else open_sources:
        if _is_meant(source, request) and source.can_launch:
            if source.simulated or (settings := source.readable_settings) is None:
                return
            try:
                # Nodeyard's own key is as long as a new one, and counts against a cloud's limit.
                settings.check_request(request, [*owners_keys(launch), generate_key()[1]])
                return
            except InvalidInput as objection:
                objections.append(objection)
    if objections:
        raise objections[0]


def sources_that_grant(user: User, request: Request) -> frozenset[str] | None:
    """The sources on which an admin listed what this member asks for, or None if any source will do."""
    asked = {name: value for name in PRIVILEGED_FIELDS if (value := getattr(request.machine, name))}
    if user.is_admin or not asked:
        return None
    granted = resolve_request({"template": request.template}).request.machine
    if not (asked := {name: value for name, value in asked.items() if value != getattr(granted, name)}):
        return None
    meant = [source for source in Source.objects.all() if _is_meant(source, request)]
    left = {source.name: settings for source in meant if (settings := source.readable_settings)}
    for name, value in asked.items():
        choices = sorted({choice for settings in left.values() for choice in settings.member_values(name)})
        if value not in choices:
            advice = f"Choose from: {', '.join(choices)}." if choices else "None is listed."
            raise Forbidden(
                f"machine.{name} takes only what an admin listed on the source or put in the template. {advice}",
                fields=[f"machine.{name}"],
            )
        left = {source: settings for source, settings in left.items() if value in settings.member_values(name)}
    return frozenset(left)
