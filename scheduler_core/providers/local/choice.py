"""Which runtime new machines get. Trials take seconds, so they run aside and their answers are kept."""

import shutil
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from scheduler_core.model.node import Gpu
from scheduler_core.model.source import Traits
from scheduler_core.providers.host.containers import ENGINES, Engine
from scheduler_core.providers.host.kit import Kit, own_kit
from scheduler_core.providers.host.trial import Limits, blocked_caveat, container_traits, try_cards, try_engine
from scheduler_core.providers.local.commands import LocalRun
from scheduler_core.providers.local.folder import locked, machines_root
from scheduler_core.providers.local.plain import PROCESS, plain_traits
from scheduler_core.providers.protocol import ProviderError, Refused, Site

TRIAL_SECONDS = 60
RETRY_SECONDS = 300  # a failure is not kept for ever, since someone may be mending its cause
NO_LIMITS = Limits(cpus=False, memory=False)


class StillTrying(ProviderError):
    """A trial has not ended yet."""


@dataclass(frozen=True, slots=True)
class Choice:
    runtime: str  # empty when the one that was asked for does not work
    traits: Traits
    limits: Limits = NO_LIMITS


@dataclass(frozen=True, slots=True)
class _Verdict:
    problem: str
    limits: Limits
    at: float


_pool = ThreadPoolExecutor(1, thread_name_prefix="container-trial")
_verdicts: dict[Hashable, Future[_Verdict]] = {}
_verdicts_lock = threading.Lock()


def _engines_allowed(site: Site) -> Sequence[str]:
    allowed = {"auto": ENGINES, **{program: (program,) for program in ENGINES}, PROCESS: ()}
    if site.local_runtime not in allowed:
        raise Refused(f"NODEYARD_LOCAL_RUNTIME is “{site.local_runtime}”. Use one of: {', '.join(allowed)}.")
    return allowed[site.local_runtime]


def choose_runtime(site: Site, wait_seconds: float) -> Choice:
    deadline, problems = time.monotonic() + wait_seconds, []
    for program in _engines_allowed(site):
        if not shutil.which(program):
            problems.append(f"{program.title()} is not installed.")
            continue
        verdict = _verdict(site, program, (), try_engine, deadline)
        if not verdict.problem:
            return Choice(program, container_traits(program, verdict.limits), verdict.limits)
        problems.append(verdict.problem)
    if site.local_runtime in ENGINES:
        reason = f"Nothing can be launched, because NODEYARD_LOCAL_RUNTIME asks for {site.local_runtime}."
        return Choice("", Traits(caveats=(f"{reason} {problems[0]}",)))
    return Choice(PROCESS, plain_traits(problems))


def blocked_vendors(site: Site, program: str, gpus: Sequence[Gpu], wait_seconds: float) -> dict[str, str]:
    """For each vendor whose cards containers cannot get, a caveat with the fix."""
    deadline, caveats = time.monotonic() + wait_seconds, {}
    for vendor in sorted({gpu.vendor for gpu in gpus}):
        cards = tuple(gpu for gpu in gpus if gpu.vendor == vendor)
        if problem := _verdict(site, program, cards, partial(try_cards, cards=cards), deadline).problem:
            caveats[vendor] = blocked_caveat(program, vendor, problem)
    return caveats


def _verdict(
    site: Site, program: str, subject: Hashable, trial: Callable[[Engine, Kit], Limits | None], deadline: float
) -> _Verdict:
    key = (site.installation_id, shutil.which(program), subject)
    with _verdicts_lock:
        future = _verdicts.get(key)
        if not future or _is_spent(future):
            future = _verdicts[key] = _pool.submit(_try, site, program, trial)
    try:
        return future.result(deadline - time.monotonic())
    except TimeoutError:
        raise StillTrying(f"Still finding out whether {program.title()} can start containers.") from None


def _is_spent(future: Future[_Verdict]) -> bool:
    if not future.done():
        return False
    if future.exception():
        return True
    return bool(future.result().problem) and time.monotonic() - future.result().at > RETRY_SECONDS


def _try(site: Site, program: str, trial: Callable[[Engine, Kit], Limits | None]) -> _Verdict:
    turn = machines_root(site).parent
    turn.mkdir(parents=True, exist_ok=True)
    with locked(turn, TRIAL_SECONDS) as ours:  # against other processes of this installation
        if not ours:
            raise StillTrying("Another process is finding out whether containers can start.")
        try:
            limits = trial(Engine(program, LocalRun(TRIAL_SECONDS), site.installation_id), own_kit())
        except ProviderError as error:
            return _Verdict(str(error), NO_LIMITS, time.monotonic())
    return _Verdict("", limits or NO_LIMITS, time.monotonic())
