"""No page or API route asks the database more often because it has more rows to show."""

import re
from collections import Counter
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.utils import timezone

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Project
from dashboard.accounts.tokens import make_token
from dashboard.alerts.models import Channel, Incident
from dashboard.catalog.models import Region, Size
from dashboard.composer.saved import save_query
from dashboard.inventory.importing import import_nodes
from dashboard.inventory.models import Source
from dashboard.inventory.sources import add_source
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import delete_machine, stop_machine
from dashboard.machines.models import Machine
from dashboard.notifications.sending import notify
from scheduler_core.model.source import Inventory
from scheduler_core.model.ssh_keys import generate_key
from tests.clients import ApiClient
from tests.fixtures import host, work_a_round
from tests.guards.walking import request
from tests.guards.who_may import ROUTES
from tests.guards.world import NODE_TEMPLATE, undone

pytestmark = pytest.mark.slow

# Files and forms; a node's page and its drain, which decide for each template or project; a scrape, for each source.
NO_LISTS = re.compile(
    r"^/static/|^/accounts/client/|openapi|/export/?$|^/compose/(export|import)/|/add/|password|logout|{link}"
    r"|^/nodes/{node}/|/drain$|^/metrics"
)
AS_A_MEMBER = ["/", "/templates/", "/compose/", "/machines/", "/plan/", "/projects/", "/sources/", "/api/v1/machines"]
FILTERED = ["/machines/?state=ended", "/machines/?owner=me&q=1&sort=name", "/api/v1/machines?state=waiting"]
# The most queries that each list takes, for an admin or a member. Raise one only for something new on its page.
PINNED = {
    "/": 30,
    "/templates/": 10,
    "/usage/": 11,
    "/nodes/": 9,
    "/plan/": 18,
    "/machines/": 12,
    "/machines/idle/": 14,
    "/sweeps/{sweep}/": 10,
    "/projects/": 11,
    "/people/": 12,
    "/audit/": 8,
    "/sources/": 10,
    "/notifications/": 9,
    "/alerts/": 9,
    "/accounts/profile/": 8,
    "/admin/catalog/nodetype/": 10,
    "/admin/catalog/nodetemplate/": 11,
    "/admin/catalog/nodegroup/": 10,
    "/admin/catalog/machinetemplate/": 9,
    "/admin/catalog/size/": 9,
    "/admin/catalog/region/": 9,
    "/admin/accounts/user/": 9,
    "/api/v1/me/keys": 5,
    "/api/v1/notifications": 5,
    "/api/v1/usage": 8,
    "/api/v1/plan": 10,
    "/api/v1/nodes": 5,
    "/api/v1/machines": 9,
    "/api/v1/machines/{machine}/events": 6,
    "/api/v1/templates": 5,
    "/api/v1/node-templates": 8,
    "/api/v1/node-groups": 6,
    "/api/v1/sources": 6,
    "/api/v1/sources/real/orphans": 6,
    "/api/v1/server-groups": 6,
    "/api/v1/projects": 6,
    "/api/v1/users": 6,
    "/api/v1/audit": 5,
    "/api/v1/alert-channels": 5,
}


def add_one_of_everything(world, name):
    owner, api, user = world.owner, ApiClient(world.tokens["admin"]), ensure_user(name, "member")
    source = import_nodes(name, Inventory([host(name, 8, usd_per_hour=1)]), simulate=True)
    project = {"name": name, "members": [name, owner.username], "max_gpus": 99, "monthly_budget_usd": 9999}
    for path, body in [
        ("/projects", project),
        ("/templates", {"name": name, "request": {"resources": {"gpus": 1}}}),
        ("/node-templates", NODE_TEMPLATE | {"name": name}),
        ("/node-groups", {"name": name, "node_template": name, "source": name, "size": 1}),
        ("/server-groups", {"name": name, "policy": "affinity"}),
    ]:
        assert (reply := api.post(path, json=body)).status_code == 201, reply.content
    source.projects.add(Project.objects.get(name=name))
    add_source(f"{name}-real", "stub", {})
    Source.objects.get(name="real").orphans.create(attempt_id=name, description=name)
    Size.objects.create(name=name, cpus=1, memory_gib=1)
    Region.objects.create(name=name, native_names=name)
    Channel.objects.create(name=name, scheme="json", topics=[])
    Incident.objects.create(topic="wait", key=name, name=name, path="/", began_at=timezone.now(), is_told=True)
    for person in (owner, world.users["admin"]):
        notify(person.pk, key=name, title=name, text=name, path="/", urgent=True)
        save_query(person, name, {}), make_token(person, name)
        person.ssh_keys.create(name=name, public_key=generate_key()[1])

    def launched(by, gpus=1, **options):
        asked = {"resources": {"gpus": gpus}, "filters": {"sources": [name]}, "scheduling": {"max_run_duration": "1h"}}
        return launch(by, LaunchRequest(asked, project=name, **options))[0]

    running, stopped, deleted = launched(owner), launched(owner), launched(user)
    work_a_round()
    stop_machine(owner, stopped.pk), delete_machine(user, deleted.pk)
    launched(user, starts_at=timezone.now() + timedelta(days=1))
    launched(user, 8, wait=True), launched(owner, 9, wait=True)
    work_a_round()
    running.guests.add(user), world.machine.guests.add(user)
    world.machine.events.create(kind="step", state="running", title=name)
    Machine.objects.filter(pk=running.pk).update(idle_since=timezone.now() - timedelta(days=1))


def queries_by_route(world):
    found, asked = {}, Counter()

    def note(execute, sql, *rest):
        asked[sql.partition(" WHERE ")[0][-90:]] += 1
        return execute(sql, *rest)

    routes = [it for it in ROUTES if "GET" in ROUTES[it] or re.fullmatch(r"/admin/\w+/\w+/", it)]
    for person, some in [
        ("admin", [it for it in routes + FILTERED if not NO_LISTS.search(it)]),
        ("owner", AS_A_MEMBER),
    ]:
        client = world.browser(person)
        for route in some:
            with connection.execute_wrapper(note):
                request(world, client, "GET", route)
            found[route, person] = asked.copy()
            asked.clear()
    return found


def test_no_route_takes_more_queries_for_more_rows(world):
    with time_machine.travel(timezone.now(), tick=False) as clock, undone():
        add_one_of_everything(world, "first")
        few = queries_by_route(world)
        clock.shift(10)
        add_one_of_everything(world, "second")
        many = queries_by_route(world)
    grown = [
        f"{key}: {dict(queries - few[key])}" for key, queries in many.items() if queries.total() > few[key].total()
    ]
    assert not grown, "\n".join(grown)
    assert {route for route, _ in many} >= PINNED.keys()
    counts = {key: queries.total() for key, queries in many.items() if key[0] in PINNED}
    assert {key: count for key, count in counts.items() if count > PINNED[key[0]]} == {}
