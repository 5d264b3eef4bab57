"""A new machine like an earlier one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from dashboard.accounts.models import User
from dashboard.base.refusals import NotFound
from dashboard.fleet.answers import scope_for
from dashboard.fleet.cache import current_fleet
from dashboard.machines.access import managed_machine
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.env import given_again, sweep_place_of
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.explaining import NoCapacity
from dashboard.machines.scheduling.prices import quote_for
from dashboard.machines.scheduling.searches import sources_like
from scheduler_core.lifecycle.states import Reason
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import shown_offer_of
from scheduler_core.placement.schedule import schedule


def relaunch(
    user: User,
    machine_id: UUID,
    *,
    request_id: UUID | None = None,
    wait: bool = False,
    may_pay: bool = True,
    until: datetime | None = None,
) -> Machine:
    """Asks what was asked then, of the template as it is now, so that today's locks hold. Prefers the same node.

    It buys only what its button shows: the earlier machine's offer, at today's price.
    """
    machine = managed_machine(user, machine_id)
    earlier, quote = machine.launch, quote_for(machine)
    offer = shown_offer_of(earlier.request) or quote.offer
    launch_request = LaunchRequest(
        given_again(user, earlier),
        request_id,
        project=None if earlier.project.deleted else earlier.project.name,
        until=until,
        repeats=machine.id,
        sweep_place=sweep_place_of(machine),
        may_pay=may_pay and quote.paid,
        may_simulate=machine.simulated or machine.node_id is None,
        shown_usd_per_hour=quote.usd_per_hour,
        shown_offer=offer,
    )
    was_cancelled = not machine.has_run and machine.reason == Reason.USER
    if machine.node_id is None or (was_cancelled and earlier.pinned_node_id):  # only the place that it asked for counts
        return launch(user, replace(launch_request, node=earlier.pinned_node_id, wait=wait))[0]
    for node_id in _preferred_nodes(user, machine, machine.node_id):
        with suppress(NoCapacity, NotFound):
            return launch(user, replace(launch_request, node=node_id, prefers_node=True))[0]
    return launch(user, replace(launch_request, wait=wait))[0]


def _preferred_nodes(user: User, machine: Machine, own_node: int) -> Iterator[int]:
    """Its own node, then another of its source. Nodes on which it did not start come after any of the same sort."""
    timed_out = machine.reason == Reason.TIMEOUT and not machine.has_run
    failed_on = frozenset(machine.refused_by)
    if timed_out:
        failed_on |= {own_node}
    if own_node not in failed_on:
        yield own_node
    project = None if machine.launch.project.deleted else machine.launch.project
    scope = replace(scope_for(user, launch_only=True, project=project), evict=False, without_nodes=failed_on)
    best: list[int] = []
    # A request that no longer holds is refused by the launch, in today's terms.
    with current_fleet() as fleet, suppress(InvalidInput):
        own = frozenset([machine.source_name])
        for sources in [own, sources_like(fleet, machine)] if failed_on else [own]:
            found = schedule(fleet, machine.launch.request, replace(scope, only_sources=sources), limit=1)
            best += [match.node_id for match in found.matches]
    yield from dict.fromkeys(best)
