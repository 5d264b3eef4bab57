"""Follows a running machine's start-up script and then its command: starts each, and stores its output and its end.

An end is stored with the last of the output, so no machine goes before its log is complete. Only news is written, and
no lease is needed: a machine starts a program once however often it is asked, and output is stored only at its offset.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import cast
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from dashboard.background.dispatching import dispatch
from dashboard.background.leases import wake
from dashboard.background.registry import Work
from dashboard.base.transactions import lock_row, recording, recording_or_writing
from dashboard.inventory.models import Source
from dashboard.inventory.providers import calling, launcher_for
from dashboard.live.topics import publish
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.logs import take_output
from dashboard.machines.models import Attempt, Log, Machine
from dashboard.machines.reconciling.outcomes import take_script
from scheduler_core.lifecycle.jobs import JobState
from scheduler_core.lifecycle.states import State
from scheduler_core.model.observation import Observation, SshAddress
from scheduler_core.model.output import Output, Program
from scheduler_core.providers.backlog import with_backlog
from scheduler_core.providers.protocol import AttemptSpec, ProviderError
from scheduler_core.providers.quoting import our_words

YOUNG = timedelta(seconds=30)  # while someone is likely to be watching it start
# Between looks.
YOUNG_SECONDS, FLOWING_SECONDS, QUIET_SECONDS, FAILING_SECONDS = 0.3, 1, 2, 5
SERVICE_SECONDS = 15  # at a quiet script that no command waits for, which may never end
LOOKS_PER_SECOND = 10  # for each source. More machines take turns, and a host's watch still shows an end at once
_NOT_BEGUN = (JobState.PENDING, JobState.PREPARING)

SpecOf = Callable[[Machine, Attempt], AttemptSpec]


def due_logs() -> list[Work]:
    machines = Machine.objects.filter(pk__in=_being_read().values("machine")).order_by()
    return [machine.work() for machine in machines.select_related("source").only(*Machine.ROUTED_BY)]


def follow_log(machine_id: UUID, spec_of: SpecOf) -> Work | None:
    if not (log := _followed(machine_id)) or not (seconds := _catch_up(log, spec_of, State.RUNNING)):
        return None
    crowd = _being_read().filter(machine__source=log.machine.source_id).count()
    return replace(log.machine.work(), delay_seconds=max(seconds, crowd / LOOKS_PER_SECOND))


def _being_read() -> QuerySet[Log]:
    return Log.objects.filter(following__in=("script", "command"), machine__state=State.RUNNING)


def take_last_look(machine: Machine, spec_of: SpecOf) -> None:
    """Before a machine is stopped or deleted. It starts nothing, and one that does not answer goes all the same."""
    if not machine.simulated and _catch_up(_followed(machine.id), spec_of, machine.state):
        _update_log(machine.id, Log.objects.all(), following="", problem="")


def look_again(machine: Machine) -> None:
    """A machine has news, which may be a program's end, or output of its script or of what that has left running."""
    if machine.state != State.RUNNING or machine.simulated:
        return
    at_rest = Log.objects.filter(machine=machine.id, following="", offsets__has_key="script")
    if machine.launch.startup_script and at_rest.exists():
        _update_log(machine.id, at_rest, following="script")
    if machine.launch.startup_script or machine.job_state:
        dispatch("follow", machine.work())


@recording()
def _update_log(machine_id: UUID, among: QuerySet[Log], **values: str) -> None:
    lock_row(Machine, machine_id)
    among.filter(machine=machine_id).update(**values)


def _followed(machine_id: UUID) -> Log | None:
    logs = Log.objects.filter(machine=machine_id).exclude(following="")
    return logs.select_related("machine__launch__owner", "machine__source", "machine__attempt").first()


def _catch_up(log: Log | None, spec_of: SpecOf, state: str) -> float:
    """While the machine is in this state. Returns the seconds until the next look: none, if all has been read."""
    while log and log.machine.state == state:
        if log.machine.source is None or log.machine.attempt is None or log.machine.is_unchecked:
            return QUIET_SECONDS
        began = time.monotonic()
        try:
            output = _read(log, log.machine.source, spec_of(log.machine, log.machine.attempt))
        except ProviderError as error:
            _note_problem(log, our_words(error.args[0]))
            return FLOWING_SECONDS if _is_young(log.machine) else FAILING_SECONDS
        if seconds := _take(log, output):
            return max(seconds, time.monotonic() - began)  # a slow machine gets as long a rest as its answer took
        log = _followed(log.pk)
    return 0


def _read(log: Log, source: Source, attempt: AttemptSpec) -> Output | None:
    machine, program = log.machine, cast(Program, log.following)
    may_start = machine.state == State.RUNNING and (program == "script" or machine.job_state in _NOT_BEGUN)
    address = SshAddress(**machine.ssh_address) if machine.ssh_address else None  # also while it is on its way out
    offset = log.offsets.get(program, 0)
    attempt = replace(attempt, ssh=address, is_leaving=machine.state != State.RUNNING)
    with calling(source):
        follow = partial(launcher_for(source).follow, attempt, program)
        first = follow(offset, may_start=may_start)
        return first and with_backlog(first, partial(follow, may_start=False))


def _take(log: Log, output: Output | None) -> float:
    """Returns the seconds until the next look: none, if there is more to do now."""
    machine, program = log.machine, cast(Program, log.following)
    is_news = output is None or output.data or output.phase != "running" or log.problem
    if is_news or _states(machine) != _states_while_running(machine, program):
        _record(log, program, output)
    if output is None or output.is_complete:
        return 0
    if _is_young(machine):
        return YOUNG_SECONDS
    return FLOWING_SECONDS if output.data else QUIET_SECONDS if machine.job_state else SERVICE_SECONDS


def _is_young(machine: Machine) -> bool:
    """Only a launch's first machine, or a sweep would flood its hosts with looks."""
    return machine.number == 1 and timezone.now() - machine.state_since < YOUNG


def _states(machine: Machine) -> tuple[bool, str]:
    return machine.script_running, machine.job_state


def _states_while_running(machine: Machine, program: Program) -> tuple[bool, str]:
    if program == "command":
        return machine.script_running, JobState.RUNNING
    return True, JobState.PREPARING if machine.job_state == JobState.PENDING else machine.job_state


def _note_problem(log: Log, problem: str) -> None:
    machine, now = log.machine, timezone.now()
    if problem != log.problem:
        _update_log(log.pk, Log.objects.exclude(following=""), problem=problem)
        publish(f"log:{log.pk}")
    if _cannot_begin(log, now):
        with recording():
            not_begun = Machine.objects.filter(pk=machine.pk, job_state__in=_NOT_BEGUN)
            not_begun.update(job_state=JobState.PENDING)  # which its lifecycle ends
            wake(not_begun)


def _cannot_begin(log: Log, now: datetime) -> bool:
    """A script is no proof of a login, since a host's agent runs it. The time counts from its end."""
    machine, too_long_ago = log.machine, now - log.machine.rules.create_timeout
    if machine.job_state == JobState.PREPARING and log.following == "command" and log.problem:
        return not machine.events.filter(at__gte=too_long_ago).exists()
    return machine.job_state == JobState.PENDING and machine.state_since < too_long_ago


@recording_or_writing
def _record(asked: Log, program: Program, output: Output | None) -> None:
    lock_row(Machine, asked.pk)
    log = _followed(asked.pk)
    if log is None or _position(log) != _position(asked):  # another worker was first, or the machine restarted
        return
    change = MachineChange(log.machine)
    if output:
        take_output(log, program, output)
    is_over = output is None or output.is_complete
    (_take_script if program == "script" else _take_command)(change, output)
    if is_over:
        has_command_ahead = program == "script" and log.machine.job_state in (*_NOT_BEGUN, JobState.RUNNING)
        log.following = "command" if has_command_ahead else ""
    if asked.problem:
        log.problem = ""
        publish(f"log:{log.pk}")
    log.save()
    save_changes([change])


def _position(log: Log) -> object:
    return log.following, log.offsets, log.machine.attempt_id, log.machine.started_at


def _take_script(change: MachineChange, output: Output | None) -> None:
    machine = change.machine
    if output and machine.launch.startup_script:
        if machine.job_state == JobState.PENDING:
            machine.job_state = JobState.PREPARING
        is_over = output.is_complete
        seen = Observation(
            "running",
            script_running=not is_over,
            script_exit_code=output.exit_code if is_over else None,
            script_interrupted=is_over and output.phase == "cut_off",
        )
        take_script(change, seen)


def _take_command(change: MachineChange, output: Output | None) -> None:
    machine = change.machine
    if output is None or (output.phase == "unstarted" and machine.state != State.RUNNING):
        return
    if not output.is_complete:
        if machine.job_state != JobState.RUNNING:
            change.note("The command began")
        machine.job_state = JobState.RUNNING
    elif output.phase == "exited":
        machine.job_state, machine.exit_code, machine.due_at = JobState.EXITED, output.exit_code, change.now
    else:
        machine.job_state, machine.due_at = JobState.CUT_OFF, change.now
