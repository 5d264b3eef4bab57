"""Brings one machine one step closer to what its row asks for."""

import logging
from dataclasses import replace
from uuid import UUID

from django.utils import timezone

from dashboard.background.leases import leased
from dashboard.inventory.providers import launcher_for
from dashboard.machines.models import Machine
from dashboard.machines.progress import Outcome, progress_of, record_outcome
from scheduler_core.lifecycle.steps import next_step
from scheduler_core.providers.protocol import Launcher, Order, ProviderError, Refused

logger = logging.getLogger(__name__)


def reconcile(machine_id: UUID) -> None:
    with leased(Machine.objects.filter(pk=machine_id).select_related("launch", "source")) as lease:
        if lease is None:
            return
        machine = lease.row
        if machine.has_ended or machine.source is None:
            lease.release(None)
            return
        record_outcome(lease, _take_step(machine, launcher_for(machine.source), order_for(machine)))


def order_for(machine: Machine) -> Order:
    launch, options = machine.launch, machine.launch.request.machine
    return Order(
        id=str(machine.id),
        name=machine.name,
        node_name=machine.node_name,
        cpus=machine.resources["cpus"],
        memory_gib=machine.resources["memory_gib"],
        disk_gib=machine.resources["disk_gib"],
        cards=machine.gpus,
        image=options.image or "",
        public_keys=tuple(launch.public_keys),
        startup_script=launch.startup_script,
        metadata=options.metadata or {},
        handle=machine.handle,
        isolated_only=not launch.owner_was_admin,
    )


def _take_step(machine: Machine, provider: Launcher, order: Order) -> Outcome:
    seen = _call(provider, "observe", order)
    step = next_step(progress_of(machine), seen.presence, timezone.now())
    if step.call is None:
        return seen
    return replace(_call(provider, step.call, order), decided=step.progress, decided_in=machine.state)


def _call(provider: Launcher, method: str, order: Order) -> Outcome:
    try:
        return Outcome(getattr(provider, method)(order))
    except ProviderError as error:
        return Outcome(None, str(error), refused=isinstance(error, Refused))
    except Exception:
        logger.exception("The provider failed to %s the machine %s", method, order.id)
        return Outcome(None, f"Its source failed to {method} it. The server's log has the cause.")
