"""What the timeline's page and its API both show."""

from dataclasses import dataclass

from dashboard.fleet.cache import current_fleet
from dashboard.inventory.models import Hold
from dashboard.machines.models import Holding, Machine, MachineQuerySet
from dashboard.search.left_out import LeftOut, left_out_by
from dashboard.timeline.forms import PERIOD_SECONDS, PlanForm
from scheduler_core.reports.left_out import left_out_as_unreported
from scheduler_core.reports.node_filter import Selection
from scheduler_core.reports.occupancy import FreeGpus, Occupancy, free_gpus_ahead, host_rows, in_order, occupancy_of

PAGE_NODES = 20


@dataclass(frozen=True)
class Listed:
    count: int
    nodes: list[Occupancy]
    offers: int  # that the filter matches, and that are left out
    left_out: LeftOut
    now: float


def nodes_in(form: PlanForm, offset: int, limit: int, *, or_last_page: bool = False) -> Listed:
    """By name. Where there are several pages, the nodes that have our machines or holds come first."""
    with current_fleet() as fleet:
        selection = Selection(fleet, form.node_filter())
        hosts = host_rows(selection)
        if or_last_page:
            offset = min(offset, max(len(hosts) - 1, 0) // limit * limit)
        rows = in_order(fleet, hosts, min(offset + limit, len(hosts)), ours_first=len(hosts) > PAGE_NODES)[offset:]
        on_disk = Machine.objects.filter(node_id__in=[fleet.entries[row].id for row in rows], holding=Holding.DISK)
        stopped = set(map(str, on_disk.values_list("id", flat=True)))
        nodes = [occupancy_of(fleet, row, form.since, form.until, stopped) for row in rows]
        left_out = left_out_by(form, fleet, left_out_as_unreported(selection))
        return Listed(len(hosts), nodes, len(selection.rows) - len(hosts), left_out, fleet.now)


def coming_week(form: PlanForm) -> tuple[list[FreeGpus], float]:
    """With its end."""
    with current_fleet() as fleet:
        until = fleet.now + PERIOD_SECONDS["week"]
        return free_gpus_ahead(Selection(fleet, form.node_filter()), until), until


def in_doubt() -> MachineQuerySet:
    return Machine.objects.booked().exclude(doubt="").for_lists().order_by("starts_at", "launch_id", "number")


def unplaced() -> MachineQuerySet:
    """Those that wait with no start in the plan, oldest first."""
    return Machine.objects.queued().exclude(pk__in=Hold.objects.exclude(starts_at=None).values("id")).for_lists()
