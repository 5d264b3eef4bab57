"""Accepts a request and holds its capacity, in one transaction. The reconciler does the rest."""

import json
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from copy import copy
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from django.utils import timezone
from django.utils.crypto import salted_hmac

from dashboard.accounts.access import require_member
from dashboard.accounts.audit import record
from dashboard.accounts.models import Project, User
from dashboard.base.refusals import Conflict, Invalid
from dashboard.base.transactions import writing
from dashboard.catalog.resolving import resolve_request
from dashboard.fleet.answers import scope_for
from dashboard.fleet.cache import require_node
from dashboard.inventory.models import FleetState, Source
from dashboard.machines.env import keep_env
from dashboard.machines.held_claims import PARTS
from dashboard.machines.logging_in import choose_key
from dashboard.machines.models import Event, Launch, Machine, Shortage
from dashboard.machines.notifications import next_reminder
from dashboard.machines.scheduling import booking, concerns, limits
from dashboard.machines.scheduling.explaining import NothingHeld, account_of, check_size_lock, no_capacity
from dashboard.machines.scheduling.line import Line
from dashboard.machines.scheduling.placing import Placer, claiming, deciding
from dashboard.machines.scheduling.privileges import check_named_sources, project_for, sources_that_grant
from dashboard.machines.scheduling.queue import admit_when_changed, skip_pass_for
from dashboard.machines.scheduling.searches import for_its_time
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.model.durations import moment_text
from scheduler_core.model.requests.request import Request, ShownOffer
from scheduler_core.model.requests.resolve import Resolved
from scheduler_core.model.requests.scheduling import TIME_LIMIT, derive_scheduling
from scheduler_core.placement.schedule import Search, capacity_for, plan
from scheduler_core.planning.giving_way import notices_due

MAX_COUNT = 1000


@dataclass(frozen=True)
class LaunchRequest:
    request: Mapping[str, Any]
    request_id: UUID | None = None
    count: int = 1
    node: int | None = None
    project: str | None = None
    wait: bool = False
    until: datetime | None = None  # in place of a time limit
    starts_at: datetime | None = None  # which makes it a booking
    together: bool = True  # otherwise each of its machines starts when it fits
    repeats: UUID | None = None  # the machine that this launches again
    sweep_place: Mapping[str, str] | None = None  # the variables that say which job of a sweep that was
    prefers_node: bool = False  # `node` is only tried first, which is no reason to evict there or to stay with it
    # What the button that was pressed said. The launch then buys nothing else, whatever has changed since.
    may_pay: bool = True
    may_simulate: bool = True
    shown_usd_per_hour: float | None = None
    shown_offer: ShownOffer | None = None

    @property
    def pinned_node(self) -> int | None:
        return None if self.prefers_node else self.node

    @property
    def may_wait(self) -> bool:
        return self.wait or not self.together or self.starts_at is not None

    @property
    def digest(self) -> str:
        # Keyed, since the request may hold a private key.
        asked = self.repeats or [self.request, self.count, self.node, self.project, self.wait, self.until]
        if isinstance(asked, list) and (self.starts_at or not self.together):
            asked += [self.starts_at, self.together]
        text = json.dumps(
            [asked, self.shown_offer] if self.shown_offer and not self.repeats else asked, sort_keys=True, default=str
        )
        return salted_hmac("nodeyard.launch", text, algorithm="sha256").hexdigest()


def launch(user: User, launch_request: LaunchRequest) -> list[Machine]:
    require_member(user)
    if repeated := _first_answer(user, launch_request):
        return repeated
    if launch_request.until and launch_request.until <= timezone.now():
        raise Invalid("That time has already passed. Choose a later one.", fields=[TIME_LIMIT])
    if starts_at := launch_request.starts_at:
        booking.check_start(starts_at, launch_request.until)
    resolved = resolve_request(with_deadline(launch_request.request, launch_request.until, starts_at))
    if starts_at:
        booking.check_bookable(resolved.request)
    only_sources = _as_shown(launch_request, resolved.request, sources_that_grant(user, resolved.request))
    project = project_for(user, launch_request.project, resolved.request, launch_request.node)
    scope = scope_for(user, launch_only=True, node_id=launch_request.node, project=project)
    draft = _draft(user, launch_request, resolved, project)
    scope = replace(scope, evict=not launch_request.prefers_node, only_sources=only_sources)
    search = Search(_with_script(draft), for_its_time(scope, _new_machine(draft, launch_request), 0))
    check_named_sources(search.request, draft, launch_request.pinned_node)
    draft.only_sources = None if only_sources is None else sorted(only_sources)
    admit_when_changed()
    try:
        machines = claiming(
            lambda state: _first_answer(user, launch_request) or _claim(state, draft, launch_request, search)
        )
    except NothingHeld:
        if not launch_request.prefers_node:  # which goes on to ask anywhere
            with writing():
                _note_shortage(draft, launch_request)
        raise no_capacity(search, launch_request.count, resolved) from None
    if draft.together or all(machine.node_id for machine in machines):
        return machines
    admit_when_changed()
    return list(machines[0].launch.machines.select_related("launch__owner", "launch__project"))


def _as_shown(launch_request: LaunchRequest, request: Request, sources: frozenset[str] | None) -> frozenset[str] | None:
    """Those of the sources on which the launch is what its button said. None stands for all."""
    names_a_place = (
        request.filters.sources or request.machine.cloud or launch_request.node or launch_request.shown_offer
    )
    bars_paid = bool(names_a_place) and not launch_request.may_pay  # any other launch never pays
    if not bars_paid and launch_request.may_simulate:
        return sources
    shown = frozenset(
        source.name
        for source in Source.objects.all()
        if not (bars_paid and source.provider.paid) and (launch_request.may_simulate or not source.simulated)
    )
    return shown if sources is None else shown & sources


def _claim(state: FleetState, draft: Launch, launch_request: LaunchRequest, search: Search) -> list[Machine]:
    # Read again under the lock, since an admin may have changed or deleted it meanwhile.
    draft.project = project_for(draft.owner, draft.project.name, search.request, launch_request.node)
    machines = _new_machines(draft, launch_request)
    with deciding(state) as placer:
        if launch_request.node is not None and not placer.behind:
            require_node(placer.fleet, launch_request.node)
        if launch_request.starts_at:
            _book(placer, machines, search)
        else:
            _start_or_queue(placer, machines, launch_request, search)
    draft.save()
    for machine in machines:
        machine.launch = draft  # now that it has an id
    placer.write(state)
    _record_launch(draft, machines)
    # Only a pass adds up what waits, and minds a booking's start.
    is_left_to_a_pass = any(machine.concerns == concerns.NEW for machine in machines)
    if not (
        is_left_to_a_pass or launch_request.starts_at or (placer.holds and draft.project.monthly_budget_usd is not None)
    ):
        skip_pass_for(state)
    return machines


def _start_or_queue(placer: Placer, machines: list[Machine], launch_request: LaunchRequest, search: Search) -> None:
    draft = machines[0].launch
    starting = machines if draft.together else machines[: capacity_for(placer.fleet, *search)]
    found = placer.find([search], len(starting)) if starting else None
    if not found and not launch_request.prefers_node:
        check_size_lock(placer.fleet, search, draft.locked)
    if found:
        # Of a sweep, the queue then starts as many as the limits allow.
        with nullcontext() if draft.together else suppress(limits.OverLimit):
            placer.place(starting, found)
            draft.decision = account_of(placer.fleet, search)
    elif not draft.may_wait:
        raise NothingHeld
    if not (waiting := [one for one in machines if one.node_id is None]):
        return
    placer.check_may_wait(waiting, search)
    if not found:
        _note_shortage(draft, launch_request)
    for machine in waiting:
        machine.due_at, machine.concerns = machine.expires_at, concerns.NEW
        placer.change_to(machine).note("Waiting", "It starts when there is capacity.", Event.Kind.STATE)
    if draft.together:  # a sweep is left to the next pass, which has to count those that have just started
        Line(placer, waiting, search).plan()


def _book(placer: Placer, machines: list[Machine], search: Search) -> None:
    draft, line = machines[0].launch, Line(placer, machines, search)
    limits.check_waiting(draft, len(machines))
    due_before = notices_due(placer.fleet)
    (waiting, answer), *_ = line.plan().items()
    if answer.at != waiting.booked_for and not answer.placements:
        if (refusal := line.refusals.get(waiting)) and plan(placer.fleet, search.request, len(machines), search.scope):
            raise refusal
        booking.check_not_an_offer(placer.fleet, search)
        check_size_lock(placer.fleet, search, draft.locked)
        raise NothingHeld
    booking.check_notices(due_before, placer.fleet, waiting.booked_for or 0)
    # It may be moved until it starts, but never from real hardware to a simulated node, or the other way.
    node_ids = [held.node_id for held in answer.held] or [placement.node_id for placement in answer.placements]
    sorts = {placer.fleet.source(placer.fleet.known_entry(node_id).source).simulated for node_id in node_ids}
    alike = {name for name, source in placer.fleet.sources.items() if source.simulated in sorts}
    draft.only_sources = sorted(alike if draft.only_sources is None else alike.intersection(draft.only_sources))
    for machine in machines:
        machine.due_at, machine.simulated = machine.due_at or machine.expires_at, sorts == {True}
        placer.change_to(machine).note("Booked", machine.outlook, Event.Kind.STATE)


def _record_launch(accepted: Launch, machines: list[Machine]) -> None:
    subject, detail = machines[0].name, f"In project {accepted.project}"
    if len(machines) > 1:
        subject += f" and {len(machines) - 1:,} more"
    if template := accepted.request.template:
        detail += f", from template {template}"
    if starts_at := machines[0].starts_at:
        detail += f", for {moment_text(starts_at)}"
    record("booked" if starts_at else "launched", subject, detail=detail)


def _with_script(draft: Launch) -> Request:
    """A source may object to the script, which is stored apart."""
    options = draft.request.machine.model_copy(update={"startup_script": draft.startup_script or None})
    return draft.request.model_copy(update={"machine": options})


def _note_shortage(draft: Launch, launch_request: LaunchRequest) -> None:
    asked = draft.document.get("resources", {})
    Shortage.objects.create(
        owner=draft.owner,
        project=draft.project,
        resources=asked,
        count=launch_request.count,
        waited=launch_request.may_wait and not launch_request.starts_at,
    )


def with_deadline(request: Mapping[str, Any], until: datetime | None, start: datetime | None = None) -> dict[str, Any]:
    """A deadline is checked as the time limit that it amounts to, so that locks and forbidden combinations hold."""
    if until is None:
        return dict(request)
    seconds = round((until - (start or timezone.now())).total_seconds())
    return {**request, "scheduling": {**(request.get("scheduling") or {}), "max_run_duration": seconds}}


def unplaced_machine(accepted: Launch, **fields: Any) -> Machine:
    request, now = accepted.request, timezone.now()
    return Machine(
        launch=accepted,
        resources={part: getattr(request.resources, part) or 0 for part in PARTS},
        scheduling=derive_scheduling(request).model_dump(mode="json"),
        state_since=now,
        queued_at=now,
        job_state=JobState.PENDING if accepted.job_count else "",
        **fields,
    )


def _new_machine(draft: Launch, launch_request: LaunchRequest) -> Machine:
    starts_at, until = launch_request.starts_at, launch_request.until
    if starts_at and not until:
        until = starts_at + timedelta(seconds=draft.request.scheduling.max_run_duration or 0)
    remind_at = None if starts_at else next_reminder(until, timezone.now())
    return unplaced_machine(draft, starts_at=starts_at, expires_at=until, remind_at=remind_at)


def _new_machines(draft: Launch, launch_request: LaunchRequest) -> list[Machine]:
    request, first = draft.request, _new_machine(draft, launch_request)
    machines = [copy(first) for _ in range(launch_request.count)]
    for number, machine in enumerate(machines, 1):
        machine.id, machine.number = uuid4(), number
        if not request.machine.name:
            machine.name = f"{request.template or 'machine'}-{machine.id.hex[:4]}"
        elif launch_request.count > 1:
            machine.name = f"{request.machine.name}-{machine.number}"
        else:
            machine.name = request.machine.name
    return machines


def _first_answer(user: User, launch_request: LaunchRequest) -> list[Machine]:
    first = launch_request.request_id and user.launches.filter(request_id=launch_request.request_id).first()
    if not first:
        return []
    if first.request_digest != launch_request.digest:
        raise Conflict("This request_id was already used for a different request. Use a new one.")
    return list(first.machines.all())


def _draft(user: User, launch_request: LaunchRequest, resolved: Resolved, project: Project) -> Launch:
    document = resolved.stored()
    script = document.get("machine", {}).pop("startup_script", "")
    if launch_request.shown_usd_per_hour:
        ceilings = launch_request.shown_usd_per_hour, resolved.request.filters.max_usd_per_hour
        document.setdefault("filters", {})["max_usd_per_hour"] = min(filter(None, ceilings))
    if launch_request.shown_offer:
        document["shown_offer"] = asdict(launch_request.shown_offer)
    draft = Launch(
        owner=user,
        project=project,
        request_id=launch_request.request_id,
        request_digest=launch_request.digest,
        given=resolved.changed({}),
        document=document,
        startup_script=script,
        machine_id=resolved.request.machine.machine_id or "",
        locked=sorted(resolved.locked),
        pinned_node_id=launch_request.pinned_node,
        may_wait=launch_request.may_wait,
        together=launch_request.together or launch_request.count == 1 or launch_request.starts_at is not None,
        owner_was_admin=user.is_admin,
    )
    draft.job_count = launch_request.count if resolved.request.machine.command else 0
    keep_env(draft, resolved, launch_request.sweep_place)
    choose_key(draft, resolved.ssh_public)
    return draft
