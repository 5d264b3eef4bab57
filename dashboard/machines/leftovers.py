"""A worker that froze during a create can finish it after the machine was deleted. This removes the result."""

import logging
from contextlib import suppress
from uuid import UUID

from django.db.models import Q

from dashboard.inventory.models import Source
from dashboard.inventory.providers import launcher_for
from dashboard.machines.models import Machine
from dashboard.machines.reconcile import order_for
from scheduler_core.lifecycle.states import ENDED
from scheduler_core.providers.protocol import ProviderError

logger = logging.getLogger(__name__)


def remove_leftovers() -> None:
    for source in Source.objects.filter(simulated=False):
        if source.provider.launcher is None:
            continue
        provider = launcher_for(source)
        try:
            # Only attempts that our own records call closed: a listing says nothing about one that we do not know.
            listed = Machine.objects.filter(pk__in=_ids(provider.list_machines()))
            elsewhere = Q(source__isnull=False) & ~Q(source=source)
            for machine in listed.filter(Q(state__in=ENDED) | elsewhere):
                provider.delete(order_for(machine))
        except ProviderError as error:
            logger.warning("The source %s could not be checked for leftover machines: %s", source.name, error)


def _ids(listed: set[str]) -> list[UUID]:
    ids = []
    for text in listed:
        with suppress(ValueError):
            ids.append(UUID(text))
    return ids
