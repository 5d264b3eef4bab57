"""Says what a machine waits for when somebody reads it. The words cost more than its plan, and most are never read."""

from collections.abc import Hashable, Iterable
from weakref import WeakKeyDictionary

from dashboard.fleet.cache import current_fleet
from dashboard.machines.models import Machine, QueueState
from dashboard.machines.scheduling.explaining import what_it_waits_for
from dashboard.machines.scheduling.searches import Scopes, likeness_of, searches_for
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.query import count_terms
from scheduler_core.placement.fleet.fleet import Fleet

WAITS_FOR_CAPACITY = "It waits for capacity."  # as stored
MOST_WORDED = 50  # different requests in one list
TERMS_LIKE_A_REQUEST = 20  # a query costs as much as one more request for each this many
KEPT_SECONDS = 10  # unless the queue has had a pass

_kept: WeakKeyDictionary[Fleet, tuple[Hashable, dict[Hashable, str]]] = WeakKeyDictionary()


def put_in_words(machines: Iterable[Machine]) -> list[Machine]:
    """For machines that are only shown: gives their `outlook` the cause, in place of WAITS_FOR_CAPACITY."""
    machines = list(machines)
    if not (waiting := [one for one in machines if one.outlook.startswith(WAITS_FOR_CAPACITY)]):
        return machines
    planned_at, scopes = QueueState.objects.values_list("planned_at", flat=True).first(), Scopes()
    with current_fleet() as fleet:
        stamp, causes = _kept.get(fleet, (None, {}))
        if stamp != (planned_at, fleet.now // KEPT_SECONDS):
            _kept[fleet] = (planned_at, fleet.now // KEPT_SECONDS), (causes := {})
        worded, room = set[Hashable](), MOST_WORDED
        for machine in waiting:
            key = likeness_of(machine, 1) or machine.id
            if key not in worded and room > 0:
                worded.add(key)
                room -= 1 + count_terms(machine.launch.request.hints.queries or []) // TERMS_LIKE_A_REQUEST
                causes[key] = causes.get(key) or _cause(fleet, machine, scopes)
            if key in worded:
                machine.outlook = causes[key] + machine.outlook.removeprefix(WAITS_FOR_CAPACITY)
    return machines


def _cause(fleet: Fleet, machine: Machine, scopes: Scopes) -> str:
    try:
        return what_it_waits_for(fleet, searches_for(fleet, machine, scopes)[-1])
    except InvalidInput as error:  # what it names has been deleted since its plan
        return str(error)
