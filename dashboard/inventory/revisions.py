"""Numbers every change to the fleet, so that each process can patch its copy.

The number is taken under the fleet's lock, which lasts until the commit. Changes therefore commit in the order of their
numbers, and a reader that has seen revision N can never meet a late commit numbered below it.
A lock for each node would gain nothing while this number is taken under one lock.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import QuerySet

from dashboard.background.dispatching import dispatch
from dashboard.background.registry import Work
from dashboard.base.bulk import update_where
from dashboard.base.compiled import compiled
from dashboard.base.transactions import writing
from dashboard.inventory.models import FleetState
from dashboard.live.topics import publish

GATHER_SECONDS = 0.25  # so that a burst of changes earns the queue one pass
_FIELDS = [field.name for field in FleetState._meta.concrete_fields if not field.primary_key]


@compiled
def _stored() -> QuerySet[FleetState]:
    return FleetState.objects.filter(pk=1)


def fleet_state() -> FleetState:
    return next(iter(_stored()), None) or FleetState(pk=1)


@contextmanager
def changing_fleet(*, savepoint: bool = True) -> Iterator[FleetState]:
    """A transaction in which nobody else changes the fleet. Yields the state with its revision. Do not nest it."""
    with writing(savepoint=savepoint):
        state = next(iter(_stored()), None) or FleetState.objects.create(pk=1)
        state.revision += 1
        yield state
        update_where(FleetState, {"pk": 1}, **{name: getattr(state, name) for name in _FIELDS})
        publish("nodes")
        tell_queue()


def tell_queue() -> None:
    """That something may have changed for those who wait."""
    dispatch("admit_when_changed", Work(delay_seconds=GATHER_SECONDS))
