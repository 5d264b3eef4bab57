"""Making, changing and deleting a project.

Each is a change to the fleet, so that no launch passes between the check and the write, and the queue looks again.
"""

from collections.abc import Collection, Mapping
from typing import Any

from django.forms import model_to_dict
from django.template.defaultfilters import pluralize

from dashboard.accounts.audit import State, record, record_addition, record_change
from dashboard.accounts.models import Project, User
from dashboard.base.names import is_name, require_name
from dashboard.base.refusals import Conflict, Invalid, NotFound
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.models import Machine
from scheduler_core.model.durations import MINUTE, duration_text, parse_duration
from scheduler_core.model.errors import InvalidInput

MAX_LIMIT = 1e12
DURATIONS = ("max_lifetime", "max_idle", "max_booking_ahead")  # stored in seconds


def project_named(name: str) -> Project:
    if is_name(name) and (project := Project.objects.filter(name__iexact=name).first()):
        return project
    raise NotFound(f"There is no project named {name[:63]}.")


def add_project(name: str, limits: Mapping[str, Any], members: Collection[str]) -> Project:
    name = name.strip()
    require_name(name, of="project")
    with changing_fleet():
        Project.default()  # so that nobody takes its name in other letters
        if taken := Project.objects.filter(name__iexact=name).first():
            raise Conflict(f"There is a project named {taken} already.", fields=["name"])
        project = Project.objects.create(name=name, **limits)
        project.members.set(_users(members))
        state = state_of(project)
        record_addition("added project", project.name, state, shown=state)
    return project


def change_project(name: str, limits: Mapping[str, Any], members: Collection[str] | None) -> Project:
    """What is not given stays."""
    with changing_fleet():
        project = project_named(name)
        before = state_of(project)
        for field, value in limits.items():
            setattr(project, field, value)
        project.save()
        if members is not None:
            project.members.set(_users(members))
        record_change("changed project", project.name, before, state_of(project), shown=before)
    return project


def state_of(project: Project) -> State:
    state = model_to_dict(project, exclude=["id", "name", "members"])
    for name in DURATIONS:
        state[name] = duration_text(seconds) if (seconds := state.pop(f"{name}_seconds")) else None
    return state | {"members": set(project.members.values_list("username", flat=True))}


def delete_project(name: str) -> None:
    with changing_fleet():
        project = project_named(name)
        if obstacle := why_not_delete(project):
            raise Conflict(obstacle)
        project.members.clear()
        project.deleted = True
        project.save()
        record("deleted project", project.name)


def why_not_delete(project: Project) -> str:
    if project.name == Project.DEFAULT_NAME:
        return "The project default cannot be deleted, since new users join it."
    if count := Machine.objects.alive().filter(launch__project=project).count():
        return f"The project {project} still has {count:,} machine{pluralize(count)}. Delete its machines first."
    if sources := ", ".join(project.sources.order_by("name").values_list("name", flat=True)):
        return (
            f"These sources are given to the project {project}: {sources}. A source without a project may be open "
            "to everyone, so change their settings first."
        )
    return ""


def _users(usernames: Collection[str]) -> list[int]:
    exact = dict(User.objects.values_list("username", "pk"))
    return [exact.get(name) or _member_named(name).pk for name in usernames]


def _member_named(name: str) -> User:
    if user := User.named(name):
        return user
    raise Invalid(f"members: there is no user named “{name[:150]}”.", fields=["members"])


def lifetime_seconds(duration: Any) -> float:
    if (seconds := parse_duration(duration)) < 1:
        raise InvalidInput("A lifetime is at least 1 s. Leave it out for no limit.")
    return seconds


def idle_seconds(duration: Any) -> float:
    if (seconds := parse_duration(duration)) < MINUTE:
        raise InvalidInput("An idle time is at least 1 min. Leave it out for no limit.")
    return seconds


def ahead_seconds(duration: Any) -> float:
    if (seconds := parse_duration(duration)) < MINUTE:
        raise InvalidInput("The time ahead is at least 1 min. Leave it out for no limit.")
    return seconds
