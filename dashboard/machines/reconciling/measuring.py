"""Asks each host or source what its running machines are doing, and finds those that are idle.

Two measurements give a machine's CPU use, and the last is only remembered, not stored. Once it is forgotten, idle time
is counted from nothing, which can delay a stop but never bring one forward.
This is a call apart from the watch, since `nvidia-smi` can take seconds and must not delay that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.utils import timezone

from dashboard.background.memory import Memory
from dashboard.background.registry import Work
from dashboard.base.transactions import lock_row, recording_or_writing
from dashboard.inventory.models import Source
from dashboard.inventory.providers import calling, launcher_for
from dashboard.machines import runs
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.idleness import has_step_due, take_idleness, take_work
from dashboard.machines.logging_in import nodeyards_key, why_nodeyard_cannot_log_in
from dashboard.machines.models import Machine
from dashboard.machines.places import Place, place_named, places
from dashboard.machines.reconciling.watching import wake
from dashboard.samples.recording import record_machines
from scheduler_core.lifecycle.idling import SHORTEST_IDLE, is_quiet, is_transferring
from scheduler_core.lifecycle.states import State
from scheduler_core.model.use import MachineUse
from scheduler_core.providers.host.agent.pulse import MOST_SECONDS
from scheduler_core.providers.protocol import AttemptSpec, Meter, ProviderError

MEASURE_SECONDS = 20
LONGEST_GAP = timedelta(minutes=2)  # a longer silence says nothing of what the cards did meanwhile
# Between logins to a machine that has been silent for that long: a guard on it may ban a server that keeps failing.
SILENT_PAUSE = timedelta(minutes=5)
WAVER = timedelta(seconds=3)  # a meter counts whole seconds, and may be a beat old
_COLUMNS = (
    *("name", "state", "attempt", "source", "node_id", "node_name", "resources", "scheduling", "cards", "started_at"),
    *("worked_at", "idle_since", "idle_warned_at", "reclaim_at", "notice_reason", "restored", "undecided"),
)
_FOR_A_LOGIN = ("simulated", "source_name", "has_run", "handle", "ssh_address", "authorized_keys", "key_visit")


@dataclass(frozen=True)
class Tally:
    """What is remembered of one run of a machine."""

    at: datetime  # of the meter, or else of the first try
    asked_at: datetime
    meter: Meter | None = None
    touched_at: datetime | None = None
    quiet_since: datetime | None = None
    # Since the meter before, if that was recent.
    span: timedelta = timedelta(0)
    cpus_used: float | None = None

    @property
    def is_fresh(self) -> bool:
        return self.meter is not None and self.at == self.asked_at

    @property
    def idle_since(self) -> datetime | None:
        return self.quiet_since if self.quiet_since and self.at - self.quiet_since >= SHORTEST_IDLE else None

    def calls_off_stop(self, machine: Machine) -> bool:
        since = machine.idle_since
        return machine.has_idle_notice and bool(self.touched_at and since and self.touched_at > since)


@dataclass(frozen=True)
class LastMeasurement:
    at: datetime
    tallies: dict[str, Tally]  # by machine and start


LAST_MEASUREMENTS = Memory("measurement", LastMeasurement)


def due_measurements() -> list[Work]:
    return [place.work() for place in places(state=State.RUNNING)]


def measure(key: str) -> Work | None:
    place, earlier, began = place_named(key), LAST_MEASUREMENTS.get(key), timezone.now()
    if not (place and (machines := _running_at(place))):
        LAST_MEASUREMENTS.forget(key)
        return None
    # A run that is repeated would take a moment's noise for the machine's use.
    if earlier and 0 <= (age_seconds := (began - earlier.at).total_seconds()) < MEASURE_SECONDS / 2:
        return place.work(MEASURE_SECONDS - age_seconds)
    last = {one: earlier.tallies.get(_run_of(one)) if earlier else None for one in machines}
    asked = [one for one in machines if _is_worth_asking(place.source, one, last[one])]
    meters, now = _ask(place.source, asked), timezone.now()
    tallies = {one: tally for one, tally in last.items() if tally}
    tallies |= {one: _tally(one, last[one], meters.get(str(one.attempt_id)), began, now) for one in asked}
    LAST_MEASUREMENTS.put(key, LastMeasurement(began, {_run_of(one): tally for one, tally in tallies.items()}))
    fresh = {one: tally for one in asked if (tally := tallies[one]).is_fresh}
    _record_use(fresh, now)
    # One that has missed a measurement or two stays as it is, since the next one covers the gap.
    unknown = [one for one in machines if one not in fresh and not _is_recent(tallies.get(one), now)]
    _record_idleness({**dict.fromkeys(unknown, Tally(now, now)), **fresh}, now)
    wake([one.id for one, tally in fresh.items() if _card_processes(tally) != _card_processes(last[one])])
    return place.work(MEASURE_SECONDS - (now - began).total_seconds(), is_failing=not meters)


def _running_at(place: Place) -> list[Machine]:
    columns = (*_COLUMNS, *(_FOR_A_LOGIN if place.source.provider.measured_by_login else ()))
    return list(place.machines.filter(state=State.RUNNING).only(*columns))


def _run_of(machine: Machine) -> str:
    return f"{machine.id} {machine.started_at}"


def _is_worth_asking(source: Source, machine: Machine, last: Tally | None) -> bool:
    if not source.provider.measured_by_login:
        return True
    machine.source = source
    is_silent = last and last.asked_at - last.at > LONGEST_GAP and abs(timezone.now() - last.asked_at) < SILENT_PAUSE
    return not is_silent and not why_nodeyard_cannot_log_in(machine)


def _ask(source: Source, machines: Sequence[Machine]) -> dict[str, Meter]:
    def spec(machine: Machine) -> AttemptSpec:
        place = str(machine.attempt_id), machine.name, machine.node_name
        if not source.provider.measured_by_login:
            return AttemptSpec(*place, cards=machine.gpus)
        key = nodeyards_key(machine)[0]
        return AttemptSpec(*place, cards=machine.gpus, login_key=key, handle=machine.handle, ssh=machine.ssh)

    try:
        with calling(source):
            return launcher_for(source).measure(list(map(spec, machines))) if machines else {}
    except ProviderError:  # the watch tells of it
        return {}


def _is_recent(tally: Tally | None, now: datetime) -> bool:
    return bool(tally and tally.meter and timedelta(0) < now - tally.at <= LONGEST_GAP)


def _tally(machine: Machine, last: Tally | None, meter: Meter | None, began: datetime, now: datetime) -> Tally:
    """The meter was read at some moment between `began` and `now`."""
    if meter is None:
        return replace(last, asked_at=now) if last else Tally(now, now)
    if not (last and last.meter and _is_recent(last, now)):
        return Tally(now, now, meter, _touched_at(None, meter, began, now))
    span, touched_at = now - last.at, _touched_at(last.touched_at, meter, began, now)
    cpus_used = _rate(last.meter.cpu_seconds, meter.cpu_seconds, span)
    is_at_rest = is_quiet(cpus_used, machine.resources["cpus"], meter.idle_cards, len(machine.cards))
    quiet_since = None
    if touched_at and is_at_rest and not is_transferring(_rate(last.meter.traffic_bytes, meter.traffic_bytes, span)):
        quiet_since = max(filter(None, (last.quiet_since or last.at, machine.worked_at, touched_at)))
    return Tally(now, now, meter, touched_at, quiet_since, span, cpus_used)


def _rate(before: float | None, after: float | None, span: timedelta) -> float | None:
    return None if before is None or after is None or after < before else (after - before) / span.total_seconds()


def _touched_at(known: datetime | None, meter: Meter, began: datetime, now: datetime) -> datetime | None:
    """The moment of one touch wavers from meter to meter, so the known one stands until another is surely later."""
    if meter.untouched_seconds is None:
        return None
    ago = timedelta(seconds=meter.untouched_seconds)
    return known if known and (meter.untouched_seconds >= MOST_SECONDS or began - ago <= known + WAVER) else now - ago


def _card_processes(tally: Tally | None) -> frozenset[int]:
    return tally.meter.card_processes if tally and tally.meter else frozenset()


def _record_use(tallies: Mapping[Machine, Tally], now: datetime) -> None:
    metered = [(machine, tally, tally.meter) for machine, tally in tallies.items() if tally.meter]
    uses = [(one, MachineUse(tally.cpus_used, meter.memory_used_gib, meter.cards)) for one, tally, meter in metered]
    if uses:
        record_machines(uses, now)
    spans = [
        (one, tally.span, meter.idle_cards)
        for one, tally, meter in metered
        if one.cards and tally.span and meter.idle_cards is not None
    ]
    if spans:
        runs.add_card_hours(spans, now)


def _record_idleness(tallies: Mapping[Machine, Tally], now: datetime) -> None:
    def has_news(machine: Machine, tally: Tally) -> bool:
        if machine.has_idle_notice:
            return tally.calls_off_stop(machine)
        return tally.idle_since != machine.idle_since or has_step_due(machine, now)

    for machine, tally in tallies.items():
        if has_news(machine, tally):
            _take_tally(machine, tally)


@recording_or_writing
def _take_tally(measured: Machine, tally: Tally) -> None:
    lock_row(Machine, measured.id)
    same_run = Machine.objects.filter(pk=measured.id, state=State.RUNNING, started_at=measured.started_at)
    if machine := same_run.select_related("launch__owner").first():
        change = MachineChange(machine)
        if tally.calls_off_stop(machine):
            take_work(change)
        else:
            take_idleness(change, tally.idle_since)
        save_changes([change])
