"""Accepts a request and holds its capacity, in one transaction. The reconciler does the rest."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.utils.crypto import salted_hmac

from dashboard.accounts.access import require_member
from dashboard.accounts.models import Project, User
from dashboard.base.refusals import Conflict, Forbidden, Invalid
from dashboard.catalog.resolving import resolve_request
from dashboard.inventory.revisions import changing_fleet
from dashboard.machines.connecting import keys_for
from dashboard.machines.jobs import reconcile_soon
from dashboard.machines.models import Launch, Machine
from dashboard.machines.placing import decide, record
from dashboard.search.answers import Answer, alternatives, scope_for
from dashboard.search.fleet_copy import current_fleet, fleet_to_claim, require_node
from scheduler_core.model.resolve import Resolved
from scheduler_core.placement.explain import verdict
from scheduler_core.placement.schedule import Scope, capacity_for, schedule

MAX_COUNT = 1000
# These hand a machine rights or a network, so they are an admin's to give.
PRIVILEGED_FIELDS = ("instance_permission_set", "aws_security_group", "aws_subnet_id")


@dataclass(frozen=True)
class Ask:
    request: Mapping[str, Any]
    request_id: UUID | None = None
    count: int = 1
    node: int | None = None
    project: str | None = None

    @property
    def digest(self) -> str:
        # Keyed, since the request may hold a private key.
        text = json.dumps([self.request, self.count, self.node, self.project], sort_keys=True)
        return salted_hmac("nodeyard.launch", text, algorithm="sha256").hexdigest()


class NoRoom(Conflict):
    code = "no_room"

    def __init__(self, message: str, answer: Answer) -> None:
        super().__init__(message)
        self.answer = answer


class _NothingHeld(Exception):
    """Rolls the claim's transaction back."""

    def __init__(self, *, fleet_was_whole: bool) -> None:
        self.fleet_was_whole = fleet_was_whole


def launch(user: User, ask: Ask) -> list[Machine]:
    require_member(user)
    if repeated := _first_answer(user, ask):
        return repeated
    resolved = resolve_request(ask.request)
    _check_privileges(user, resolved)
    project = _project(user, ask.project)
    scope = scope_for(user, launch_only=True, node_id=ask.node, project=project)
    draft = _draft(user, ask, resolved, project)
    while True:
        try:
            return _claim(draft, ask, resolved, scope)
        except _NothingHeld as outcome:
            if outcome.fleet_was_whole:
                raise _no_room(resolved, scope, ask.count) from None
        with current_fleet():
            pass  # waits for the source that is being loaded, which may have the room


def _claim(draft: Launch, ask: Ask, resolved: Resolved, scope: Scope) -> list[Machine]:
    with changing_fleet() as state:
        if repeated := _first_answer(draft.owner, ask):
            return repeated
        with fleet_to_claim(state) as (fleet, behind):
            if behind and _names_other_work(resolved):
                raise _NothingHeld(fleet_was_whole=False)
            ready = replace(scope, without_sources=scope.without_sources | behind)
            decision = decide(fleet, resolved.request, ask.count, ready)
        if decision is None:
            raise _NothingHeld(fleet_was_whole=not behind)
        machines = record(state, draft, decision)
        reconcile_soon(machines)
        return machines


def _names_other_work(resolved: Resolved) -> bool:
    """Where that work is may be part of what is still being loaded."""
    hints = resolved.request.hints
    return bool(hints.group or hints.same_hosts or hints.different_hosts)


def _first_answer(user: User, ask: Ask) -> list[Machine]:
    first = ask.request_id and user.launches.filter(request_id=ask.request_id).first()
    if not first:
        return []
    if first.request_digest != ask.digest:
        raise Conflict("This request_id was already used for a different request. Use a new one.")
    return list(first.machines.all())


def _check_privileges(user: User, resolved: Resolved) -> None:
    asked = {name: value for name in PRIVILEGED_FIELDS if (value := getattr(resolved.request.machine, name))}
    if user.is_admin or not asked:
        return
    granted = resolve_request({"template": resolved.request.template}).request.machine
    for name, value in asked.items():
        if value != getattr(granted, name):
            raise Forbidden(
                f"Only an admin, or an admin's template, may set machine.{name}.", fields=[f"machine.{name}"]
            )


def _project(user: User, name: str | None) -> Project:
    open_to_user = Project.objects.all() if user.is_admin else user.projects.all()
    if name is None:
        project = open_to_user.filter(name=Project.DEFAULT_NAME).first() or open_to_user.order_by("name").first()
        if project is None:
            raise Forbidden("You are in no project, so you cannot launch. Ask an admin to add you to one.")
        return project
    if project := open_to_user.filter(name=name).first():
        return project
    if Project.objects.filter(name=name).exists():
        raise Forbidden(f"You are not a member of the project {name}.")
    raise Invalid(f"project: there is no project named {name}.", fields=["project"])


def _draft(user: User, ask: Ask, resolved: Resolved, project: Project) -> Launch:
    document = resolved.document()
    script = document.get("machine", {}).pop("startup_script", "")
    public_keys, encrypted_key = keys_for(user, resolved.ssh_public)
    return Launch(
        owner=user,
        project=project,
        request_id=ask.request_id,
        request_digest=ask.digest,
        document=document,
        startup_script=script,
        machine_id=resolved.request.machine.machine_id or "",
        owner_was_admin=user.is_admin,
        public_keys=public_keys,
        encrypted_key=encrypted_key,
    )


def _no_room(resolved: Resolved, scope: Scope, count: int) -> NoRoom:
    with current_fleet() as fleet:
        if scope.node_id is not None:
            require_node(fleet, scope.node_id)
        result = schedule(fleet, resolved.request, scope)
        if not result.count:
            message = f"Nothing fits now: {verdict(fleet, resolved.request, scope).rstrip('.')}."
            return NoRoom(message, Answer(result, alternatives(fleet, resolved, scope)))
        room = capacity_for(fleet, resolved.request, scope)
    if room >= count:
        return NoRoom("There was no room a moment ago, but there is now. Launch again.", Answer(result, []))
    return NoRoom(f"There is room for {room} of the {count} machines, so none was launched.", Answer(result, []))
