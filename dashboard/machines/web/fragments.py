from typing import Any

from django.core.paginator import Paginator
from django.http import QueryDict
from django.utils import timezone
from django.utils.http import urlencode

from dashboard.accounts.access import require_admin
from dashboard.accounts.models import User
from dashboard.inventory.models import Node
from dashboard.live.registry import fragment
from dashboard.machines.access import find_machine, managed_machine
from dashboard.machines.actions.maintenance import preview_drain
from dashboard.machines.models import Log, Machine, MachineQuerySet
from dashboard.machines.scheduling.outlooks import put_in_words
from dashboard.machines.scheduling.queue import QUEUE
from dashboard.machines.web.forms import USUAL_EXTENSIONS, DrainForm
from dashboard.machines.web.idle_list import idle_context
from dashboard.machines.web.list_filter import ListFilter
from dashboard.machines.web.shown_machine import ShownMachine
from dashboard.machines.web.shown_use import use_context
from dashboard.machines.web.sweeps import shown_sweep
from dashboard.machines.web.timeline import steps_of
from dashboard.samples.subjects import MACHINE
from dashboard.search.charts.use import chosen_span
from dashboard.search.fragments import FLEET, node
from scheduler_core.model.node import Hold

MY_MACHINES_SHOWN = 5
ONE_MACHINE = ["machine:{id}"]


@fragment("machine-table", "machines/list.html#table", topics=["machines"])
def table(user: User, params: QueryDict) -> dict[str, Any]:
    listed = ListFilter.read(params)
    page = listed.page_for(user)
    found = _for_rows().in_bulk(ids := list(page))
    rows = [(found[one], ShownMachine(found[one], user)) for one in ids if one in found]
    return {
        "page": page,
        "rows": rows,
        "can_tick": any(shown.can_delete for _, shown in rows),
        "params": params,
        "filter": listed,
        "list_query": urlencode(listed.query),
    }


@fragment("machine-filters", "machines/list.html#filters", topics=["machines"])
def filters(user: User, params: QueryDict) -> dict[str, Any]:
    listed = ListFilter.read(params)
    return {"filter": listed, "selects": listed.selects(user)}


@fragment("idle-machines", "machines/idle.html#table", topics=["machines"])
def idle_machines(user: User, params: QueryDict) -> dict[str, Any]:
    require_admin(user)
    return idle_context(params.get("page")) | {"params": params}


# Drawn for each user apart, so it must not hear of everybody's machines.
@fragment("my-machines", "machines/list.html#mine", topics=["machines-of:{user}"])
def mine(user: User, params: QueryDict) -> dict[str, Any]:
    page = Paginator(_for_rows().alive().filter(launch__owner=user), MY_MACHINES_SHOWN).get_page(1)
    return {"page": page, "rows": [(machine, ShownMachine(machine, user)) for machine in page]}


def _for_rows() -> MachineQuerySet:
    return Machine.objects.for_lists().prefetch_related("source").with_guests()


# A drain, a maintenance window or what it waits for is no change to the machine.
@fragment("machine-head", "machines/head.html", topics=[*ONE_MACHINE, "machines", QUEUE])
def head(user: User, params: QueryDict) -> dict[str, Any]:
    context = one_machine(user, params)
    put_in_words([context["machine"]])
    return context


@fragment("machine-time", "machines/time.html", topics=ONE_MACHINE)
@fragment("machine-why", "machines/detail.html#why", topics=ONE_MACHINE)
@fragment("machine-facts", "machines/detail.html#facts", topics=ONE_MACHINE)
def one_machine(user: User, params: QueryDict) -> dict[str, Any]:
    machine = find_machine(params.get("id", ""))
    return {"machine": machine, "shown": ShownMachine(machine, user), "lengths": USUAL_EXTENSIONS}


@fragment("machine-use", "search/charts/use.html", topics=[*ONE_MACHINE, MACHINE + "{id}"])
def use(user: User, params: QueryDict) -> dict[str, Any]:
    return use_context(find_machine(params.get("id", "")), chosen_span(params), timezone.now())


@fragment("machine-steps", "machines/detail.html#steps", topics=ONE_MACHINE)
def steps(user: User, params: QueryDict) -> dict[str, Any]:
    return {"steps": steps_of(find_machine(params.get("id", "")), user)}


@fragment("machine-log", "machines/detail.html#log", topics=[*ONE_MACHINE, "log:{id}"])
def log(user: User, params: QueryDict) -> dict[str, Any]:
    """The head of the log's card. Its size tells the page to fetch what it lacks."""
    machine = managed_machine(user, params.get("id", ""))
    return {"machine": machine, "log": Log.objects.filter(machine=machine).defer("console").first()}


fragment("sweep", "machines/sweep.html#sweep", topics=["sweep:{id}"])(shown_sweep)


@fragment("drain-preview", "machines/drain.html#preview", topics=[*FLEET, "machines"])
def drain_preview(user: User, params: QueryDict) -> dict[str, Any]:
    require_admin(user)
    form = DrainForm(params)
    return _with_effects(node(user, params), form.window) if form.is_valid() else {}


@fragment("drain-progress", "machines/drain.html#progress", topics=[*FLEET, "machines"])
def drain_progress(user: User, params: QueryDict) -> dict[str, Any]:
    context = node(user, params)
    if Node.objects.filter(pk=context["view"].id, draining=True).exists():
        return _with_effects(context, None) | {"draining": True}
    return context


def _with_effects(context: dict[str, Any], window: Hold | None) -> dict[str, Any]:
    view = context["view"]
    drain = preview_drain(view.id, window)
    effects = sorted(drain.effects, key=lambda effect: not effect.blocks)
    return context | {
        "effects": effects,
        "seen": drain.seen,
        "is_ahead": bool(window and (window.starts_at or 0) > timezone.now().timestamp()),
        "blocking": sum(effect.blocks for effect in effects),
        "remaining": [effect for effect in effects if effect.remains],
        "others": sum(work.id not in view.claim_ids for work in view.workloads),
    }
