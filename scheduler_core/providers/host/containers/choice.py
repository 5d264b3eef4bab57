"""Which engine new machines get. Trials take seconds, so they run aside and their answers are kept."""

import threading
import time
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from scheduler_core.model.node import Gpu
from scheduler_core.providers.host.commands import CommandResult, RunCommand, Unreachable, shell
from scheduler_core.providers.host.computer import Choice, Computer
from scheduler_core.providers.host.containers.engine import Engine
from scheduler_core.providers.host.containers.facts import read_facts
from scheduler_core.providers.host.containers.fixes import (
    OLD_DRIVER_FIX,
    gpu_fix,
    linger_obstacle,
    subordinate_ids_obstacle,
)
from scheduler_core.providers.host.containers.trial import (
    OldDriver,
    container_traits,
    driver_needs,
    try_cards,
    try_engine,
    unpacks_others_files,
)
from scheduler_core.providers.host.gpus.cards import NVIDIA
from scheduler_core.providers.protocol import ProviderError

RETRY_SECONDS = 300  # a failure is not kept for ever, since someone may be mending its cause
FRESH_SECONDS = 60
TRIAL_SECONDS = 600
ENGINE_SECONDS = 8
# These print where the engine is, and then what a trial's answer rests on. When that changes, it is tried again.
_ENGINE_SETUP = 'command -v "$1" && [ "$1" = podman ] && cat /etc/subuid /etc/subgid'
_CARDS_SETUP = """
command -v "$1" || exit
cat /proc/driver/nvidia/version; command -v nvidia-container-runtime-hook; id -G
stat -c '%n %s %Y' /etc/cdi/* /var/run/cdi/* /etc/docker/daemon.json /etc/nvidia-container-runtime/config.toml
"""


class StillTrying(ProviderError):
    """A trial has not ended yet."""


@dataclass(frozen=True, slots=True)
class _Verdict:
    choice: Choice
    has_old_driver: bool = False
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True, slots=True)
class _Trial:
    setup: str
    earlier: _Verdict | None  # which stands meanwhile, or a slow repeat would take launches from a host that works
    future: Future[_Verdict] = field(default_factory=Future)

    @property
    def last_answer(self) -> _Verdict | None:
        return self.future.result() if self.future.done() and not self.future.exception() else self.earlier


@dataclass(frozen=True, slots=True)
class Blockage:
    """Why containers do not get a vendor's cards, in sentences."""

    summary: str
    fix: str
    cause: str  # may quote the engine, and so is for admins


_verdicts: dict[Hashable, dict[Hashable, _Trial]] = {}  # by computer, then by what was tried
_verdicts_lock = threading.Lock()


def choose_engine(computer: Computer, wait_seconds: float) -> Choice:
    deadline, problems = time.monotonic() + wait_seconds, list[str]()
    for program in computer.engines:
        choice = _outcome(computer, program, (), {}, deadline).choice
        if choice.facts.needs_session and not choice.obstacle:
            return replace(choice, obstacle=linger_obstacle(computer.run))
        if choice.runtime:
            return choice
        problems += choice.problems
    return Choice(problems=tuple(problems))


def if_it_still_works(computer: Computer, choice: Choice, seconds: float = ENGINE_SECONDS) -> Choice:
    """A trial's answer is kept, and the engine's daemon may have stopped since."""
    try:
        if choice.runtime:
            computer.engine(choice.runtime).attempt_ids(seconds)
    except Unreachable:
        raise
    except ProviderError as error:
        return Choice(facts=choice.facts, problems=(str(error),))
    return choice


def try_again(computer: Computer, program: str, wait_seconds: float) -> Choice:
    forget_trials(computer, older_than_seconds=0)
    return _outcome(computer, program, (), {}, time.monotonic() + wait_seconds).choice


def blocked_vendors(
    computer: Computer, choice: Choice, gpus: Sequence[Gpu], gpu_image: str, wait_seconds: float
) -> dict[str, Blockage]:
    deadline, program, blocked = time.monotonic() + wait_seconds, choice.runtime, {}
    for vendor in sorted({gpu.vendor for gpu in gpus}):
        cards = tuple(gpu for gpu in gpus if gpu.vendor == vendor)
        needs = driver_needs(computer.engine(program), gpu_image) if vendor == NVIDIA else {}
        verdict = _outcome(computer, program, cards, needs, deadline)
        cause = " ".join(verdict.choice.problems)
        if verdict.has_old_driver:
            blocked[vendor] = Blockage(f"The NVIDIA driver is too old for {gpu_image}.", OLD_DRIVER_FIX, cause)
        elif cause:
            fix = gpu_fix(vendor, program, choice.facts)
            blocked[vendor] = Blockage(f"Containers cannot get the {vendor} GPUs.", fix, cause)
    return blocked


def forget_trials(computer: Computer, older_than_seconds: float = FRESH_SECONDS) -> None:
    """Fresh answers stay, so that a trial which outlasted one check is there for the next."""
    with _verdicts_lock:
        known = _verdicts.get(computer.key, {})
        for subject, future in [(subject, trial.future) for subject, trial in known.items()]:
            if future.done() and (future.exception() or time.monotonic() - future.result().at > older_than_seconds):
                del known[subject]


def _outcome(
    computer: Computer, program: str, cards: tuple[Gpu, ...], needs: Mapping[str, str], deadline: float
) -> _Verdict:
    path, _, setup = shell(computer.run, _CARDS_SETUP if cards else _ENGINE_SETUP, program).output.partition("\n")
    if not path:
        return _Verdict(Choice(problems=(f"{program.title()} is not installed.",)))
    with _verdicts_lock:
        known = _verdicts.setdefault(computer.key, {})
        trial = known.get(subject := (path, cards, *needs.items()))
        if not trial or _is_spent(trial, setup):
            trial = known[subject] = _Trial(setup, trial.last_answer if trial and trial.setup == setup else None)
            # A daemon, so that the server's exit does not wait for it. The next trial clears up after it.
            threading.Thread(target=_settle, args=(trial, computer, program, cards, needs), daemon=True).start()
    try:
        return trial.future.result(deadline - time.monotonic())
    except TimeoutError:
        if trial.earlier:
            return trial.earlier
        raise StillTrying(f"Still finding out whether {program.title()} can start containers.") from None


def _is_spent(trial: _Trial, setup: str) -> bool:
    if not trial.future.done():
        return False
    if trial.future.exception() or trial.setup != setup:
        return True
    verdict = trial.future.result()
    return bool(verdict.choice.problems or verdict.choice.obstacle) and time.monotonic() - verdict.at > RETRY_SECONDS


def _settle(trial: _Trial, computer: Computer, program: str, cards: tuple[Gpu, ...], needs: Mapping[str, str]) -> None:
    try:
        trial.future.set_result(_try(computer, program, cards, needs))
    except Exception as error:
        trial.future.set_exception(error)


def _each_within(run: RunCommand, most_seconds: float) -> RunCommand:
    """So an engine that hangs fails soon, and one that is only slow has the time for all its commands."""

    def limited(argv: Sequence[str], stdin: bytes | memoryview = b"", seconds: float | None = None) -> CommandResult:
        return run(argv, stdin, seconds or most_seconds)

    return limited


def _try(computer: Computer, program: str, cards: tuple[Gpu, ...], needs: Mapping[str, str]) -> _Verdict:
    try:
        with computer.afresh(2 * TRIAL_SECONDS).turn("trial", computer.trial_seconds) as ours:
            if not ours:
                raise StillTrying("Another process is finding out whether containers can start.")
            run = _each_within(computer.afresh(TRIAL_SECONDS).run, computer.trial_seconds)
            engine = Engine(program, run, computer.installation_id)
            if cards:
                try_cards(engine, cards, needs)
                return _Verdict(Choice(program))
            limits, facts = try_engine(engine), read_facts(engine)
            lacks_ids = facts.has_one_id and not unpacks_others_files(engine)
            obstacle = subordinate_ids_obstacle(run) if lacks_ids else ""
            return _Verdict(Choice(program, container_traits(program, limits), limits, facts, obstacle))
    except (StillTrying, Unreachable):
        raise  # these say nothing of the engine
    except ProviderError as error:
        return _Verdict(Choice(problems=(str(error),)), isinstance(error, OldDriver))
