from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from django.http import QueryDict
from django.utils import timezone

from dashboard.accounts.models import Project, User
from dashboard.base.refusals import Forbidden, NotFound
from dashboard.catalog.models import MachineTemplate
from dashboard.fleet.answers import scope_for
from dashboard.fleet.cache import current_fleet, require_node
from dashboard.inventory.models import Source
from dashboard.inventory.revisions import fleet_state
from dashboard.live.registry import fragment
from dashboard.machines.scheduling.limits_ahead import LimitsAhead
from dashboard.machines.scheduling.privileges import projects_open_to, usual_project
from dashboard.samples.present import cards_now, held_cards_now
from dashboard.samples.subjects import ACTIVITY
from dashboard.search.template_fit import TemplateFit, template_fit
from scheduler_core.model.errors import InvalidInput
from scheduler_core.providers.registry import THIS_COMPUTER
from scheduler_core.reports.browse import browse
from scheduler_core.reports.node_filter import NodeFilter
from scheduler_core.reports.totals import totals

FITS = ["nodes", "templates"]


def _fits(user: User, node_id: int | None = None) -> list[TemplateFit]:
    """Each under the project that its Launch button would take."""
    projects, fits, state = projects_open_to(user), [], fleet_state()
    limits = {project: LimitsAhead(project, user) for project in projects if user.may_launch}
    scope = cache(lambda project: scope_for(user, launch_only=True, node_id=node_id, project=project))
    names_projects = user.may_launch and [one.name for one in projects] != [Project.DEFAULT_NAME]
    for template in MachineTemplate.objects.all():
        project = None
        with suppress(Forbidden, InvalidInput):  # no project, or a broken template, of which its card tells
            project = usual_project(projects, template.resolved().request, node_id)
        its_scope = scope(project)
        with current_fleet(state) as fleet:  # one at a time, so that a launch need not wait for all of them
            fit = template_fit(fleet, template, its_scope, limits.get(project) if project else None)
        fits.append(replace(fit, project=project.name) if project and names_projects else fit)
    return fits


@fragment("figures", "overview/home.html#figures", topics=["nodes", ACTIVITY])
def figures(user: User, params: QueryDict) -> dict[str, Any]:
    with current_fleet() as fleet:
        counted = totals(fleet)
    tallies = [(counted.real, False), (counted.simulated, True)]
    # A lone computer without GPUs, beside the demo, would only add a row of zeros.
    shown = [(tally, simulated) for tally, simulated in tallies if tally.gpus.total]
    shown = shown or [(tally, simulated) for tally, simulated in tallies if tally.nodes]
    held = held_cards_now({simulated: tally.gpus.in_use for tally, simulated in shown}, timezone.now())
    return {
        "tallies": [(tally, simulated, held[simulated]) for tally, simulated in shown],
        "others": [
            (tally, simulated) for tally, simulated in tallies if tally.nodes and (tally, simulated) not in shown
        ],
        "failing": Source.objects.filter(status=Source.Status.ERROR),
    }


@fragment("template-cards", "overview/templates.html#cards", topics=FITS)
def template_cards(user: User, params: QueryDict) -> dict[str, Any]:
    return {"fits": _fits(user)}


@fragment("node-templates", "overview/templates.html#on-node", topics=FITS)
def node_templates(user: User, params: QueryDict) -> dict[str, Any]:
    if not params.get("id", "").isdecimal():
        raise NotFound("There is no such node.")
    with current_fleet() as fleet:
        view = require_node(fleet, int(params.get("id", "")[:18]))
    return {"view": view, "fits": _fits(user, view.id) if view.source.launchable else []}


@fragment("this-computer", "overview/first_run.html#computer", topics=[*FITS, "sources", ACTIVITY])
def this_computer(user: User, params: QueryDict) -> dict[str, Any]:
    source = Source.objects.filter(kind=THIS_COMPUTER).first()
    if source is None:
        return {}
    with current_fleet() as fleet:
        views = browse(fleet, NodeFilter(sources=(source.name,)), limit=1).views
    if not views:
        return {"source": source}
    smallest = next((fit for fit in _fits(user, views[0].id) if fit.count), None)
    return {"source": source, "view": views[0], "uses": cards_now(views, timezone.now())[views[0].id], "fit": smallest}
