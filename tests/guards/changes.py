"""For each route that changes something, a request that does. One that is missing here fails the tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from uuid import UUID

from django.core.files.base import ContentFile
from django.db.models import F

from dashboard.accounts.models import Identity
from dashboard.catalog.tenancy.models import NodeGroup, NodeType
from dashboard.inventory import uploads
from dashboard.inventory.models import Node, Source
from dashboard.inventory.readings import store_reading
from dashboard.machines.actions.lifecycle import delete_machine, stop_machine
from dashboard.machines.actions.sweeps import run_failed_again
from dashboard.machines.models import Machine
from dashboard.timeline.calendar_feed import make_address
from scheduler_core.model.source import Inventory
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.registry import KINDS
from tests.fixtures import work_a_round
from tests.guards.who_may import BODIES
from tests.guards.world import NODE_TEMPLATE

# These take more than GET, and change nothing that is audited. The tests walk them all the same.
NO_CHANGES = {
    "/compose/import/": "reads a text into the session",
    "/notifications/{notification}/dismiss/": "changes only the caller's notifications",
    "/notifications/{notification}/dismiss-up-to/": "changes only the caller's notifications",
    "/machines/{machine}/apps/jupyter/": "changes no row. tests/dashboard/gateway has the entry for a start",
    "/api/v1/notifications/{notification}/dismiss": "changes only the caller's notifications",
    "/api/v1/nodes/{node}/explain": "asks a question",
    "/api/v1/schedule": "asks a question",
    "/api/v1/pulumi/import": "converts a text",
    "/api/v1/pulumi/export": "converts a text",
    "/api/v1/sources/real/test": "tries a connection",
    "/alerts/unreadable/test/": "sends a message",
    "/api/v1/alert-channels/unreadable/test": "sends a message",
}


@dataclass
class Change:
    """`edits` are typed into the form that the route shows. `first` prepares the world, and may add to the body."""

    route: str
    body: dict = field(default_factory=dict)
    method: str = "POST"
    edits: dict | None = None
    first: Callable = lambda world: None
    person: str = "admin"


def _settle(world, act, *machines):
    for machine in machines:
        act(world.owner, world.ids[machine])
    for _ in range(4):
        work_a_round()


def stopped(world):
    _settle(world, stop_machine, "machine")


def nobody_waits(world):
    """The real node's free cards are kept for the waiting machine."""
    _settle(world, delete_machine, "waiting")


def has_a_calendar(world):
    make_address(world.owner)


def undecided(world):
    Machine.objects.filter(pk=world.ids["machine"]).update(restored="checked", undecided="stop", expires_at=None)


def idle(world):
    Machine.objects.filter(pk=world.ids["machine"]).update(idle_since=F("started_at"))


def jobs_failed(world):
    Machine.objects.filter(launch=world.ids["sweep"]).update(exit_code=1)


def jobs_wait(world):
    jobs_failed(world)
    run_failed_again(world.owner, world.ids["sweep"])


def with_guest(world):
    world.machine.guests.add(world.users["admin"])


def no_machines(world):
    _settle(world, delete_machine, "waiting", "machine")


def no_group(world):
    NodeGroup.objects.all().delete()


def spare_type(world):
    world.ids["nodetype"] = NodeType.objects.create(name="spare", cpus=8, memory_gib=8).pk


def out_of_service(world):
    Node.objects.update(draining=True, failed=True)


def vanished(world):
    source = Source.objects.get(name="real")
    store_reading(source, Inventory([]), source.synced_at)


def uploaded(world):
    return {"upload": uploads.keep(ContentFile(b"name,cpus\na,4\n", "nodes.csv"))}


def demo(world):
    world.browser("admin").post("/demo/")


def connected(world):
    Identity.objects.create(user=world.users["admin"], issuer="https://id.test", subject="1")


def has_password(world):
    world.users["other"].set_password(PASSWORD)
    world.users["other"].save()


def has_never_launched(world):
    world.ids["user"] = world.users["other"].pk


PASSWORD = "correct horse"
ONCE = {"request_id": str(UUID(int=1))}
PRESET = next(preset.name for kind in KINDS.values() for preset in kind.presets)
SURE = {"post": "yes"}
PAGES = [
    Change("/demo/"),
    Change("/demo/remove/", first=demo),
    Change("/nodes/{node}/maintenance/", {"action": "drain"}),
    Change("/nodes/{node}/notes/", edits={"labels": "rack=a"}),
    Change("/compose/", {"cpus": "1", "launch_all": "", "page_id": "1"}),
    Change("/compose/", {"cpus": "1", "save": "", "query_name": "new"}),
    Change("/compose/", {"cpus": "1"}, first=lambda world: {"overwrite": world.ids["query"]}, person="owner"),
    Change("/compose/", first=lambda world: {"delete": world.ids["query"]}, person="owner"),
    Change("/machines/launch/", {"template": "big", "page_id": "1"}),
    Change("/machines/{machine}/stop/"),
    Change("/machines/{machine}/start/", {"wait": ""}, first=stopped),
    Change("/machines/{machine}/keep/", first=undecided),
    Change("/machines/{machine}/remind/", first=idle),
    Change("/machines/{machine}/stop-idle/", first=idle),
    Change("/machines/{machine}/extend/", edits={"by": "1h"}, first=nobody_waits),
    Change("/machines/{machine}/relaunch/", {"page_id": "1"}, first=nobody_waits),
    Change("/machines/{machine}/delete/"),
    Change("/machines/selected/", {"action": "stop"}, first=lambda world: {"machine": world.ids["machine"]}),
    Change("/projects/add/", {"name": "new"}),
    Change("/projects/vision/settings/", edits={"max_gpus": "5"}),
    Change("/projects/vision/delete/", first=no_machines),
    Change("/people/", {"username": "new", "role": "member"}),
    Change("/people/{user}/", {"role": "viewer"}),
    Change("/people/{user}/", {"link": ""}),
    Change("/people/{user}/disable/"),
    Change("/people/{user}/hand-over/", {"to": "admin"}, first=lambda world: {"machine": world.ids["waiting"]}),
    Change("/sources/import/", {"source": "new"}, first=uploaded),
    Change("/sources/add/stub/", edits={"name": "new"}),
    Change("/sources/add-local/"),
    Change("/sources/add-preset/", {"preset": PRESET}),
    Change("/sources/real/settings/", edits={"sync_seconds": "77"}),
    Change("/sources/real/sync/"),
    Change("/sources/real/delete/", first=no_machines),
    Change("/sources/real/pins/{pin}/forget/"),
    Change("/sources/real/forget-vanished/", first=vanished),
    Change("/sources/real/orphans/{orphan}/delete/"),
    Change("/accounts/login/", {"username": "other", "password": PASSWORD}, first=has_password, person="nobody"),
    Change("/accounts/link/{link}", method="GET", person="nobody"),
    Change("/accounts/welcome/{link}", person="nobody"),
    Change("/accounts/profile/password/", {"new_password1": PASSWORD, "new_password2": PASSWORD}),
    Change("/accounts/profile/disconnect/", first=connected),
    Change("/alerts/", BODIES["/api/v1/alert-channels"]),
    Change("/alerts/chat/settings/", {"topics": "node"}),
    Change("/alerts/chat/delete/"),
    Change("/accounts/profile/mail-topics/", {"topics": "ready"}),
    Change("/accounts/profile/email/", {"email": "admin@example.org"}),
    Change("/accounts/profile/keys/", first=lambda world: {"public_key": generate_key()[1]}),
    Change("/accounts/profile/keys/{key}/remove/", person="owner"),
    Change("/plan/calendar/"),
    Change("/plan/calendar/revoke/", first=has_a_calendar, person="owner"),
    Change("/accounts/profile/tokens/", {"name": "new"}),
    Change("/accounts/profile/tokens/{token}/revoke/", person="owner"),
]


def _admin_pages(model, new, edits, first=lambda world: None):
    row = f"/admin/{model}/{{{model.partition('/')[2]}}}"
    return [
        Change(f"/admin/{model}/add/", edits={}, first=lambda world: new(world.ids)),
        Change(f"{row}/change/", edits=edits, first=first),
        Change(f"{row}/delete/", SURE, first=first),
    ]


def _on_selection(model, action):
    def select(world):
        return {"_selected_action": world.ids[model.partition("/")[2]]}

    return Change(f"/admin/{model}/", {"action": action, **SURE}, first=select)


def _new_group(ids):
    return {"name": "new", "node_template": ids["nodetemplate"], "source": Source.objects.get(name="lab").pk, "size": 1}


SIZE = {"name": "new", "cpus": "4", "memory_gib": "8"}
NEW_USER = {"username": "new", "usable_password": "false"}
ADMIN = [
    *_admin_pages("catalog/machinetemplate", lambda ids: {"name": "new"}, {"gpus": "3"}),
    *_admin_pages("catalog/size", lambda ids: SIZE, {"cpus": "3"}),
    *_admin_pages("catalog/region", lambda ids: {"name": "new", "native_names": "a"}, {"native_names": "b"}),
    *_admin_pages("catalog/nodetype", lambda ids: SIZE, {"cpus": "3"}, spare_type),
    *_admin_pages("catalog/nodetemplate", lambda ids: {"name": "new", "least_cpus": "4"}, {"region": "a"}, no_group),
    *_admin_pages("catalog/nodegroup", _new_group, {"size": "2"}),
    *_admin_pages("accounts/user", lambda ids: NEW_USER, {"role": "viewer"}, has_never_launched),
    Change("/admin/accounts/user/{user}/password/", {"password1": PASSWORD, "password2": PASSWORD}),
    _on_selection("catalog/machinetemplate", "duplicate"),
    _on_selection("catalog/machinetemplate", "delete_selected"),
    _on_selection("catalog/size", "delete_selected"),
    _on_selection("accounts/user", "make_sign_in_links"),
]


def _api(method, path, body=None, **options):
    route = f"/api/v1/{path}"
    return Change(route, BODIES.get(route, {}) | (body or {}), method, **options)


API = [
    _api("PUT", "nodes/{node}/notes", {"usd_per_hour": 3}),
    *(_api("POST", f"nodes/{{simulated_node}}/{action}") for action in ("drain", "fail")),
    *(_api("POST", f"nodes/{{simulated_node}}/{action}", first=out_of_service) for action in ("undrain", "recover")),
    _api("POST", "machines", ONCE),
    _api("DELETE", "machines/{machine}"),
    _api("POST", "machines/{machine}/stop"),
    _api("POST", "machines/{machine}/start", {"wait": True}, first=stopped),
    _api("POST", "machines/{machine}/keep", first=undecided),
    _api("POST", "machines/{machine}/remind", first=idle),
    _api("POST", "machines/{machine}/stop-idle", first=idle),
    _api("POST", "machines/{machine}/extend", first=nobody_waits),
    _api("POST", "machines/{machine}/launch-again", ONCE, first=nobody_waits),
    *(_api("POST", path) for path in ("templates", "node-groups", "sources", "server-groups", "projects")),
    _api("POST", "users"),
    _api("POST", "alert-channels"),
    _api("PUT", "alert-channels/chat", {"topics": ["node"]}),
    _api("DELETE", "alert-channels/chat"),
    _api("PATCH", "users/other", {"active": False}),
    _api("POST", "node-templates", ONCE),
    _api("POST", "me/keys"),
    _api("DELETE", "me/keys/{key}", person="owner"),
    _api("PUT", "templates/big", {"description": "new"}),
    _api("PUT", "node-templates/tenant", first=no_group),
    _api("PUT", "node-groups/group", {"size": 2}),
    _api("PUT", "sources/real", {"sync_seconds": 77}),
    _api("PUT", "projects/vision", {"max_gpus": 5}),
    _api("PUT", "templates/new"),
    _api("PUT", "node-templates/spare", NODE_TEMPLATE),
    _api("PUT", "node-groups/new", BODIES["/api/v1/node-groups"]),
    _api("PUT", "sources/new", {"kind": "file"}),
    _api("PUT", "projects/new"),
    _api("PATCH", "templates/big", {"description": "new"}),
    _api("PATCH", "node-templates/tenant", {"description": "new"}, first=no_group),
    _api("PATCH", "node-groups/group", {"size": 2}),
    _api("PATCH", "sources/real", {"config": {"password": "secret-password-2"}}),
    _api("PATCH", "server-groups/{group}", {"name": "new"}),
    _api("PATCH", "projects/vision", {"max_gpus": 5}),
    *(_api("DELETE", path) for path in ("templates/big", "node-groups/group", "server-groups/{group}")),
    *(_api("DELETE", path, first=no_machines) for path in ("sources/real", "projects/vision")),
    _api("DELETE", "node-templates/tenant", first=no_group),
    _api("POST", "sources/real/sync"),
    _api("POST", "sources/new/import"),
    _api("DELETE", "sources/real/orphans/secret-orphan"),
]
GUESTS = [
    Change("/machines/{machine}/guests/", {"username": "admin"}, person="owner"),
    Change("/machines/{machine}/guests/remove/", {"username": "admin"}, first=with_guest),
    Change("/api/v1/machines/{machine}/guests/admin", method="PUT", person="owner"),
    Change("/api/v1/machines/{machine}/guests/admin", method="DELETE", first=with_guest),
]
SWEEPS = [
    *(Change(route, first=jobs_wait) for route in ("/sweeps/{sweep}/cancel/", "/api/v1/sweeps/{sweep}/cancel")),
    Change("/sweeps/{sweep}/run-failed/", first=jobs_failed),
    Change("/api/v1/sweeps/{sweep}/run-failed", first=jobs_failed),
]
CHANGES = SWEEPS + PAGES + ADMIN + API + GUESTS
