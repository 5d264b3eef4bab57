"""When a running machine is handed its keys, and what is recorded of that.

A virtual machine that is out of the server's reach is healthy all the same. So a failure there is not the machine's
problem: it is tried again ever more slowly, and noted once.
"""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime

from dashboard.machines.changes import MachineChange
from dashboard.machines.key_visits import BOOT_SECONDS, KeyVisit
from dashboard.machines.logging_in import is_closed_for_good, keys_that_log_in
from dashboard.machines.models import Event, Machine
from scheduler_core.lifecycle.states import State

LEAST_PAUSE_SECONDS = 5
MOST_PAUSE_SECONDS = 900


@dataclass(frozen=True)
class KeysSent:
    keys: list[str]
    problem: str = ""
    host_key: str = ""  # that the machine showed


def keys_are_due(machine: Machine, now: datetime, *, seen_running: bool) -> bool:
    if not machine.takes_keys_by_login:
        return bool(machine.authorized_keys != keys_that_log_in(machine))
    if not seen_running or is_closed_for_good(machine):  # an address that was not just confirmed may be a stranger's
        return False
    last = KeyVisit.of(machine)
    is_time_to_retry = bool(last.problem) and last.retry_at <= now.timestamp()
    return is_time_to_retry or last.goal != _goal(machine, keys_that_log_in(machine))


def seconds_until_visit(machine: Machine, now: datetime) -> float | None:
    """None unless a running virtual machine still has to be handed its keys."""
    if machine.state != State.RUNNING or not machine.takes_keys_by_login or is_closed_for_good(machine):
        return None
    last = KeyVisit.of(machine)
    if last.goal != _goal(machine, keys_that_log_in(machine)):
        return LEAST_PAUSE_SECONDS
    return min(max(last.retry_at - now.timestamp(), 1), MOST_PAUSE_SECONDS) if last.problem else None


def note_first_keys(machine: Machine) -> None:
    """Before a create, whose reply may be lost: a virtual machine is tried only if Nodeyard's key is known on it."""
    if machine.takes_keys_by_login and not machine.has_run and machine.authorized_keys is None:
        machine.authorized_keys = keys_that_log_in(machine)


def take_keys(change: MachineChange, sent: KeysSent) -> None:
    machine = change.machine
    if not sent.problem:
        machine.authorized_keys = sent.keys
    if sent.host_key and machine.ssh_address and not machine.ssh_address.get("host_key"):
        machine.ssh_address = machine.ssh_address | {"host_key": sent.host_key}
    if machine.takes_keys_by_login:
        goal = _goal(machine, sent.keys)
        (_after_failure(change, goal, sent.problem) if sent.problem else KeyVisit(goal)).keep_on(machine)


def _after_failure(change: MachineChange, goal: str, problem: str) -> KeyVisit:
    last, now = KeyVisit.of(change.machine), change.now.timestamp()
    since = last.failing_since if last.goal == goal and last.problem else now
    pause = min(max((now - since) / 3, LEAST_PAUSE_SECONDS), MOST_PAUSE_SECONDS)
    visit = KeyVisit(goal, problem, since, now + pause, last.told_of)
    if now - since < BOOT_SECONDS or last.told_of == goal:
        return visit
    change.note("Nodeyard cannot log in", f"{problem} Its keys stay as they are until it can.", Event.Kind.PROBLEM)
    return replace(visit, told_of=goal)


def _goal(machine: Machine, keys: list[str]) -> str:
    run = machine.started_at.timestamp() if machine.started_at else 0
    return hashlib.sha256(f"{run} {keys}".encode()).hexdigest()[:16]
