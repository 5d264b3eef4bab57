"""Which scheduling fields may go together, and the values of those left out."""

from collections.abc import Iterator, Mapping

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.kinds import KindFacts, facts_of
from scheduler_core.model.requests.request import Request, Scheduling

TIME_LIMIT = "scheduling.max_run_duration"
_MODEL = "scheduling.provisioning_model"
_PREEMPTIBLE = "scheduling.preemptible"
_ACTION = "scheduling.instance_termination_action"
_MAINTENANCE = "scheduling.on_host_maintenance"
_AFFINITIES = "scheduling.node_affinities"
_MIN_CPUS = "scheduling.min_node_cpus"

# Two paths, and why they cannot go together.
_Clash = tuple[str, str, str]


def is_spot(scheduling: Scheduling) -> bool:
    """Whether the machine may be reclaimed: Spot, or the older preemptible kind."""
    return scheduling.provisioning_model == "SPOT" or bool(scheduling.preemptible)


def check_scheduling(request: Request, *, cloud: str = "", spelt_as: Mapping[str, str] | None = None) -> None:
    """Refuse the first forbidden combination, on `cloud` or else the request's own.

    `spelt_as` gives the names under which the caller wrote the fields.
    """
    facts = facts_of(cloud or request.machine.cloud)
    for *paths, reason in (*_spot_clashes(request.scheduling, facts), *_clashes(request)):
        first, second = ((spelt_as or {}).get(path, path) for path in paths)
        raise InvalidInput(f"{first} conflicts with {second}: {reason}.", first, second)


def derive_scheduling(request: Request, *, can_stop: bool = True) -> Scheduling:
    """The request's scheduling with everything left out filled in, never into a forbidden combination.

    The older preemptible kind keeps no provisioning model, as on Compute Engine.
    """
    given, spot = request.scheduling, is_spot(request.scheduling)
    if given.instance_termination_action == "STOP" and not can_stop:
        raise InvalidInput(f"{_ACTION} is STOP, but machines on this source cannot be stopped. Use DELETE.", _ACTION)
    action = ("STOP" if can_stop else "DELETE") if _ends_by_itself(request) else None
    maintenance = "TERMINATE" if spot or request.resources.gpus else "MIGRATE"
    return given.model_copy(
        update={
            "provisioning_model": given.provisioning_model or (None if spot else "STANDARD"),
            "preemptible": spot,
            "automatic_restart": not spot if given.automatic_restart is None else given.automatic_restart,
            "on_host_maintenance": given.on_host_maintenance or maintenance,
            "instance_termination_action": given.instance_termination_action or action,
        }
    )


def _ends_by_itself(request: Request) -> bool:
    return is_spot(request.scheduling) or bool(request.scheduling.max_run_duration or request.machine.command)


def _spot_clashes(given: Scheduling, facts: KindFacts) -> Iterator[_Clash]:
    if given.preemptible and given.provisioning_model == "STANDARD":
        yield _PREEMPTIBLE, _MODEL, "a standard machine is never reclaimed"
    if given.preemptible is False and given.provisioning_model == "SPOT":
        yield _PREEMPTIBLE, _MODEL, "a spot machine can always be reclaimed"
    if not is_spot(given):
        return
    spot = _MODEL if given.provisioning_model == "SPOT" else _PREEMPTIBLE
    if given.automatic_restart:
        yield "scheduling.automatic_restart", spot, "a machine that can be reclaimed does not restart by itself"
    if given.on_host_maintenance == "MIGRATE":
        yield _MAINTENANCE, spot, "a machine that can be reclaimed is stopped for maintenance, not moved"
    if given.max_run_duration and spot == _PREEMPTIBLE:
        yield TIME_LIMIT, spot, "the older preemptible kind has a fixed limit of 24 hours; use spot to choose your own"
    if given.node_affinities and not facts.spot_on_sole_tenant:
        yield _AFFINITIES, spot, "Google Cloud runs no reclaimable machines on sole-tenant nodes"


def _clashes(request: Request) -> Iterator[_Clash]:
    given, cpus = request.scheduling, request.resources.cpus
    if given.on_host_maintenance == "MIGRATE" and request.resources.gpus:
        yield _MAINTENANCE, "resources.gpus", "a machine with a GPU cannot be moved while it runs"
    if given.instance_termination_action and not _ends_by_itself(request):
        yield _ACTION, TIME_LIMIT, "without a time limit, spot or a command, nothing would set off the action"
    if (least := given.min_node_cpus) is None:
        return
    if not given.node_affinities:
        yield _MIN_CPUS, _AFFINITIES, "CPUs are shared only on nodes that a label rule picks, and there is no rule"
    # A cloud's own type fixes the CPUs without the request saying how many.
    in_range = cpus / 2 <= least <= cpus if cpus else bool(request.machine.instance_type)
    if least < 2 or least % 2 or not in_range:
        yield _MIN_CPUS, "resources.cpus", "it must be an even number from half of the machine's CPUs to all of them"
