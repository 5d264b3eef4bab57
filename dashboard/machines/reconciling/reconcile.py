"""Brings one machine one step closer to what its row asks for: observe, decide, commit, call, record."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.utils import timezone

from dashboard.background.leases import Lease, leased
from dashboard.background.runner import check_clock
from dashboard.base.transactions import recording_or_writing, writing
from dashboard.catalog.models import MachineTemplate
from dashboard.inventory.models import Source
from dashboard.inventory.providers import calling, fit_to_show, launcher_for, without_secrets
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.env import env_inside
from dashboard.machines.logging_in import keys_that_log_in, nodeyards_key
from dashboard.machines.models import Attempt, Machine
from dashboard.machines.node_conditions import condition_of
from dashboard.machines.reconciling.following import look_again, take_last_look
from dashboard.machines.reconciling.key_errand import KeysSent, keys_are_due, note_first_keys
from dashboard.machines.reconciling.notice_errand import NoticeSent, NoticeVisit, guest_text, notice_is_due
from dashboard.machines.reconciling.outcomes import Outcome, next_look, note_quote, settle, take
from scheduler_core.lifecycle.progress import NodeCondition
from scheduler_core.lifecycle.states import State
from scheduler_core.model.observation import Observation
from scheduler_core.model.requests.request import Request
from scheduler_core.providers.protocol import AttemptSpec, Busy, Denied, Launcher, ProviderError, Refused
from scheduler_core.providers.quoting import Quoting, our_words

_TOLD = ("step", "cause", "alert")


def reconcile(machine_id: UUID) -> None:
    with leased(Machine, machine_id) as lease:
        if lease is None:
            return
        machine = lease.row
        if machine.has_ended:
            lease.release(None)
            return
        seen, condition = _ask(machine, lambda provider, attempt: provider.observe(attempt)), condition_of(machine)
        look_again(machine)
        # The decision is committed before its call, so that a crash or a racing user finds it.
        if decided := _record(lease, machine, condition, seen, may_call=True):
            machine, call = decided
            _record(lease, machine, condition, _make_call(machine, call), may_call=False, earlier=seen.observation)


def _record(
    lease: Lease[Machine],
    asked: Machine,
    condition: NodeCondition,
    outcome: Outcome,
    *,
    may_call: bool,
    earlier: Observation | None = None,
) -> tuple[Machine, str] | None:
    """Returns the call to make next, or else ends the lease."""

    @recording_or_writing
    def record() -> tuple[Machine | None, str | None]:
        # Read again: its owner or the queue may have changed it meanwhile.
        if (machine := lease.lock()) is None:
            return None, None
        told = outcome if machine.attempt_id == asked.attempt_id else Outcome()  # or it was said of another attempt
        change = MachineChange(machine)
        call = take(change, told, condition) or _errand(change, told)
        if call and may_call and not told.wait_seconds and not (machine.source and machine.source.is_elsewhere):
            if call == "create":
                note_first_keys(machine)
            note_quote(change, told)
            save_changes([change])
            return machine, call
        settle(change, told)
        note_quote(change, told)
        save_changes([change])
        seen, wait_seconds = told.observation or earlier, told.wait_seconds
        lease.release(next_look(machine, condition, change.now, seen, busy=bool(call), wait_seconds=wait_seconds))
        return machine, None

    check_clock()  # a jump during the call must not end a time limit
    is_gone = outcome.observation and outcome.observation.presence in ("absent", "stopped")
    frees_capacity = is_gone and not may_call and asked.state in (State.STOPPING, State.DELETING)
    with writing() if frees_capacity else nullcontext():  # which spares it a first try without the fleet's lock
        machine, call = record()
    if machine is None:  # another worker has taken over, so our last call may have come too late
        Source.objects.filter(pk=asked.source_id or 0).update(orphan_scan_due_at=None)
    return (machine, call) if machine and call else None


def _errand(change: MachineChange, outcome: Outcome) -> str | None:
    """A call that changes no state."""
    machine, seen = change.machine, outcome.observation
    if machine.state != State.RUNNING or machine.is_unchecked or machine.simulated:
        return None
    if notice_is_due(change):
        return "warn"
    if _deadline(machine) not in (None, machine.told_expires_at):
        return "set_deadline"
    seen_running = bool(seen and seen.presence == "running")
    return "authorize" if keys_are_due(machine, change.now, seen_running=seen_running) else None


def _deadline(machine: Machine) -> datetime | None:
    """A provider would enforce it, so it is not handed one that only a backup vouches for."""
    return None if machine.restored else machine.expires_at


def _make_call(machine: Machine, call: str) -> Outcome:
    if call == "warn":
        told = _ask(machine, lambda provider, attempt: provider.warn(attempt, guest_text(machine, timezone.now())))
        return Outcome(notice=NoticeSent(told.problem), quote=told.quote)
    if call == "set_deadline":
        return replace(
            _ask(machine, lambda provider, attempt: provider.set_deadline(attempt)), deadline=machine.expires_at
        )
    if call == "authorize":
        return _authorize(machine)
    if call in ("stop", "delete"):
        take_last_look(machine, spec_of)
    # Read before the call, so that a key that changes during it is handed over once more.
    lacks_keys = machine.authorized_keys is None and not (machine.simulated or machine.takes_keys_by_login)
    keys = keys_that_log_in(machine) if call == "create" and lacks_keys else None
    outcome = _ask(machine, lambda provider, attempt: getattr(provider, call)(attempt))
    return replace(outcome, keys=KeysSent(keys, outcome.problem)) if keys else outcome


def _authorize(machine: Machine) -> Outcome:
    sent = KeysSent(keys_that_log_in(machine))

    def ask(provider: Launcher, attempt: AttemptSpec) -> None:
        nonlocal sent
        sent = KeysSent(list(attempt.public_keys), host_key=provider.authorize(attempt) or "")

    outcome = _ask(machine, ask)
    keys = replace(sent, problem=outcome.problem)
    if machine.takes_keys_by_login:
        return Outcome(keys=keys, wait_seconds=outcome.wait_seconds)
    return replace(outcome, keys=keys)


def _ask(machine: Machine, question: Callable[[Launcher, AttemptSpec], Observation | None]) -> Outcome:
    if (source := machine.source) is None or machine.attempt is None:
        return Outcome(Observation("absent"))  # it has not been placed
    try:
        with calling(source):
            seen = question(launcher_for(source), spec_of(machine, machine.attempt))
        told = {name: getattr(seen, name, "") for name in _TOLD}
        texts: dict[str, Any] = {name: without_secrets(source, our_words(text)) for name, text in told.items()}
        quote = next((text for text in told.values() if isinstance(text, Quoting)), "")
        return Outcome(seen and replace(seen, **texts), quote=fit_to_show(source, quote))
    except ProviderError as error:
        return Outcome(
            problem=our_words(error.args[0]),
            quote=str(error) if isinstance(error.args[0], Quoting) else "",
            refused=isinstance(error, Refused),
            denied=isinstance(error, Denied),
            wait_seconds=error.wait_seconds if isinstance(error, Busy) else 0,
        )


def spec_of(machine: Machine, attempt: Attempt) -> AttemptSpec:
    launch, options = machine.launch, machine.launch.request.machine
    return AttemptSpec(
        id=str(attempt.id),
        name=machine.name,
        node_name=machine.node_name,
        cpus=machine.asked_resources.cpus or machine.resources["cpus"],
        memory_gib=machine.resources["memory_gib"],
        disk_gib=machine.resources["disk_gib"],
        cards=machine.gpus,
        image=options.image or "",
        public_keys=() if machine.simulated else tuple(keys_that_log_in(machine)),
        login_key="" if machine.simulated else nodeyards_key(machine)[0],
        startup_script=launch.startup_script,
        command=options.command or "",
        job_run=machine.job_run,
        env=env_inside(machine),
        metadata=options.metadata or {},
        handle=machine.handle,
        isolated_only=not launch.owner_was_admin,
        image_is_vetted=_image_is_vetted(machine),
        owner=launch.owner.username,
        number=attempt.number,
        region=machine.region,
        instance_type=machine.instance_type,
        request=_naming_attempts(launch.request),
        scheduling=machine.derived_scheduling.model_copy(
            update={"node_affinities": launch.request.scheduling.node_affinities}
        ),
        expires_at=_deadline(machine),
        ssh=machine.ssh,
        started_at=machine.started_at,
        notice_id=NoticeVisit(**machine.notice_visit).goal,
        has_run=machine.has_run or machine.is_unchecked,  # so that a host out of reach is not taken for empty
    )


def _naming_attempts(request: Request) -> Request:
    """Hints name machines, which a provider knows by their attempts."""
    hints = request.hints
    if not (named := [*(hints.same_hosts or ()), *(hints.different_hosts or ())]):
        return request
    placed = Machine.objects.filter(pk__in=named).exclude(attempt=None).values_list("id", "attempt")
    ids = {str(machine_id): str(attempt_id) for machine_id, attempt_id in placed}
    lists = {name: getattr(hints, name) for name in ("same_hosts", "different_hosts")}
    update = {name: [ids.get(one.lower(), one) for one in given] for name, given in lists.items() if given}
    return request.model_copy(update={"hints": hints.model_copy(update=update)})


def _image_is_vetted(machine: Machine) -> bool:
    """A machine keeps an image that it has run or that its template gave it, whatever the templates say by now."""
    launch, image = machine.launch, machine.launch.request.machine.image
    if launch.owner_was_admin or machine.has_run or not image:
        return True
    is_its_templates = bool(launch.request.template) and not (launch.given.get("machine") or {}).get("image")
    return is_its_templates or MachineTemplate.objects.filter(request__machine__image=image).exists()
