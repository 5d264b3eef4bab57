"""`GET /metrics`, for Prometheus. All but the decision times come from the database, so any server gives the same."""

from collections.abc import Iterator
from datetime import datetime

from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dashboard.accounts.tokens import TokenAuth
from dashboard.background.health import last_beat
from dashboard.base.api_errors import unauthorized_reply
from dashboard.base.timings import DECISION_SECONDS
from dashboard.inventory.models import Source
from dashboard.inventory.readings import current_nodes, troubled_node_ids
from dashboard.machines.models import Machine
from dashboard.operations.use_metrics import use_metrics
from scheduler_core.lifecycle.states import State


class _FromDatabase(Collector):
    def collect(self) -> Iterator[Metric]:
        now = timezone.now()
        yield from _machines(now)
        yield from _sources(now)
        yield from use_metrics(now)
        if beat_at := last_beat():
            yield _gauge("worker_age_seconds", "Since background work last ran.", (now - beat_at).total_seconds())


def _gauge(name: str, text: str, value: float | None = None, label: str = "") -> GaugeMetricFamily:
    return GaugeMetricFamily(f"nodeyard_{name}", text, value, [label] if label else None)


def _machines(now: datetime) -> Iterator[Metric]:
    counts = dict(Machine.objects.order_by().values_list("state").annotate(Count("pk")))
    by_state = _gauge("machines", "Machines by state.", label="state")
    for state in State:
        by_state.add_metric([state], counts.get(state, 0))
    yield by_state
    queue = Machine.objects.queued().aggregate(depth=Count("pk"), oldest=Min("queued_at"))
    yield _gauge("queue_depth", "Machines that wait for capacity.", queue["depth"])
    yield _gauge(
        "queue_wait_seconds", "Of the one that has waited longest.", (now - (queue["oldest"] or now)).total_seconds()
    )
    due = Machine.objects.filter(due_at__lte=now, lease_until=None).count()
    yield _gauge("work_due", "Machines that are due for a look and that no worker has taken yet.", due)


def _sources(now: datetime) -> Iterator[Metric]:
    age = _gauge("sync_age_seconds", "Since a source was last read whole.", label="source")
    failing = _gauge("sync_failing", "1 if a source's last reading failed.", label="source")
    orphans = _gauge("orphans", "Machines with this installation's tag and no record.", label="source")
    down = _gauge("nodes_down", "Nodes that were down at a source's last reading.", label="source")
    for source in Source.objects.annotate(orphan_count=Count("orphans")):
        if source.reads_itself:
            failing.add_metric([source.name], bool(source.error))
            orphans.add_metric([source.name], source.orphan_count)
            troubled = current_nodes(source, troubled_node_ids(source)).values()
            down.add_metric([source.name], sum(node.status == "down" for node in troubled))
            if source.synced_at:
                age.add_metric([source.name], (now - source.synced_at).total_seconds())
    yield from (age, failing, orphans, down)


_registry = CollectorRegistry()
_registry.register(_FromDatabase())
_registry.register(DECISION_SECONDS)


@login_not_required
def metrics(request: HttpRequest) -> HttpResponse:
    return _exposition(request) if TokenAuth()(request) else unauthorized_reply()


@require_safe
def _exposition(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(_registry), CONTENT_TYPE_LATEST)
