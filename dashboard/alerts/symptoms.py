"""What is wrong now, by the database alone. Nothing simulated counts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

from django.urls import reverse

from dashboard.accounts.models import Project
from dashboard.alerts.models import Incident, Topic
from dashboard.inventory.models import Orphan, Source
from dashboard.inventory.readings import current_nodes, troubled_node_ids
from dashboard.machines.models import Machine
from dashboard.machines.reconciling.budgets import WARN_AT_SHARE
from dashboard.machines.runs import month_of, spent_usd
from dashboard.machines.scheduling.outlooks import put_in_words
from scheduler_core.model.kinds import facts_of
from scheduler_core.model.node import Node
from scheduler_core.model.requests.request import named_sources

LONG_WAIT = timedelta(hours=1)

# "unclear" opens no incident and closes none. What has no symptom at all is gone, which is not a recovery.
Health = Literal["bad", "good", "unclear"]


@dataclass(frozen=True)
class Symptom:
    topic: str
    key: str
    name: str
    path: str
    cause: str = ""
    health: Health = "bad"


def symptoms(now: datetime) -> Iterator[Symptom]:
    sources = list(Source.objects.filter(simulated=False))
    open_keys = Incident.objects.filter(topic__in=(Topic.NODE, Topic.GPU)).values_list("key", flat=True)
    watched_ids = {int(key.partition(":")[0]) for key in open_keys}
    for source in (source for source in sources if source.reads_itself):
        yield _of_source(source, now)
        if not (facts_of(source.kind).is_public or source.provider.lists_prices):
            yield from _of_hardware(source, watched_ids)
    yield from _of_orphans()
    yield from _of_budgets(now)
    yield from _of_waits({source.name.casefold() for source in sources if source.allow_launch}, now)


def _of_source(source: Source, now: datetime) -> Symptom:
    cause = source.error or ("Its last reading is stale." if source.is_stale(now) else "")
    health: Health = "bad" if cause else "good" if source.status == Source.Status.OK else "unclear"
    return Symptom(Topic.SOURCE, str(source.pk), source.name, reverse("inventory:list"), cause, health)


def _of_hardware(source: Source, watched_ids: set[int]) -> Iterator[Symptom]:
    if not (nodes := current_nodes(source, troubled_node_ids(source) | watched_ids)):
        return
    drained_ids = set(source.nodes.filter(draining=True).values_list("pk", flat=True))
    for node_id, node in nodes.items():
        if node.kind == "host":
            for symptom in _of_node(node_id, node, source.name):
                # An admin who drains a node means to work on it.
                yield replace(symptom, health="unclear") if node_id in drained_ids and symptom.cause else symptom


def _of_node(node_id: int, node: Node, source_name: str) -> Iterator[Symptom]:
    path, is_down = f"/nodes/{node_id}/", node.status == "down"
    cause = f"It {node.obstacle or 'is down, says its source'}." if is_down else ""
    yield Symptom(Topic.NODE, str(node_id), f"{node.name} of {source_name}", path, cause, "bad" if is_down else "good")
    # By place, since a card that breaks may lose its id.
    faults = {
        (str(index), f"GPU {index}"): f"{gpu.reason or 'It is offline'}." if gpu.condition == "offline" else ""
        for index, gpu in enumerate(node.gpus)
    }
    listed = {gpu.vendor for gpu in node.gpus if gpu.vendor}
    for vendor in sorted(listed | node.gpu_faults.keys()):  # a driver that has never answered leaves no card to name
        faults[vendor, f"The {vendor} driver"] = "" if vendor in listed else f"{node.gpu_faults[vendor].rstrip('.')}."
    for (part, name), fault in faults.items():
        health: Health = "unclear" if is_down else "bad" if fault else "good"
        yield Symptom(Topic.GPU, f"{node_id}:{part}", f"{name} on {node.name}", path, fault, health)


def _of_orphans() -> Iterator[Symptom]:
    cause = "Until it is deleted, it holds capacity and may cost money."
    for source_id, source_name, attempt_id in Orphan.objects.values_list("source", "source__name", "attempt_id"):
        name = f"{attempt_id[:8]} on {source_name}"
        yield Symptom(Topic.ORPHAN, f"{source_id}:{attempt_id}", name, reverse("inventory:list"), cause)


def _of_budgets(now: datetime) -> Iterator[Symptom]:
    first = month_of(now)[0]
    for project in Project.objects.exclude(monthly_budget_usd=None):
        budget_usd, spent = project.monthly_budget_usd or 0, spent_usd(project, first, now, real_only=True)
        if spent and spent >= WARN_AT_SHARE * budget_usd:
            part = "its budget" if spent >= budget_usd else f"{WARN_AT_SHARE:.0%} of its budget"
            key, name = f"{project.pk}:{first:%Y%m}:{budget_usd}:{part}", f"{project.name} has spent {part}"
            cause = f"The budget is ${budget_usd:,.2f} a month. When it is spent, machines that cost money stop."
            yield Symptom(Topic.BUDGET, key, name, reverse("teams:projects"), cause)


def _of_waits(real_source_names: set[str], now: datetime) -> Iterator[Symptom]:
    """One for each launch, however many machines it has."""
    machines, long_ago = Machine.objects.filter(simulated=False), now - LONG_WAIT
    overdue = machines.queued().filter(queued_at__lte=long_ago) | machines.booked().filter(starts_at__lte=long_ago)
    first_ids: dict[int, UUID] = {}
    for launch_id, machine_id in overdue.values_list("launch", "pk"):
        first_ids.setdefault(launch_id, machine_id)
    firsts = Machine.objects.for_lists().in_bulk(first_ids.values()).values()
    told = set(Incident.objects.filter(topic=Topic.WAIT, is_told=True).values_list("key", flat=True)) if firsts else ()
    put_in_words(one for one in firsts if str(one.launch_id) not in told)
    for machine in firsts:
        if real_source_names & (named_sources(machine.launch.request) or real_source_names):
            yield Symptom(
                Topic.WAIT, str(machine.launch_id), machine.title, machine.get_absolute_url(), machine.outlook
            )
