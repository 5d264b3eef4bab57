import io
import re
import uuid
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from dashboard.accounts.models import AuditEntry
from dashboard.api import api as ninja_api
from dashboard.catalog.models import Size
from dashboard.machines.models import Machine
from dashboard.teams.audit import trail
from dashboard.teams.audit.wording import NOT_CHANGES, RECORDED_ELSEWHERE, WORDS
from tests.fixtures import host

KNOWN = WORDS.keys() | RECORDED_ELSEWHERE | NOT_CHANGES


@pytest.fixture
def api(api_as, admin):
    return api_as(admin)


@pytest.fixture
def visitor(client_as, admin):
    return client_as(admin)


@pytest.fixture
def news(api, member):
    """The entries since it was last called, as sentences."""
    seen = AuditEntry.objects.count()

    def news():
        nonlocal seen
        entries = list(trail.entries())[::-1]
        fresh, seen = entries[seen:], len(entries)
        return [
            " | ".join(filter(None, [f"{entry.via}: {entry}", ",".join(entry.fields), entry.detail])) for entry in fresh
        ]

    return news


def pages(patterns, prefix="/", namespace=""):
    for entry in patterns:
        path = prefix + re.sub(r"<uuid:\w+>", str(uuid.UUID(int=1)), str(entry.pattern))
        if not isinstance(entry, URLResolver):
            yield f"{namespace}{entry.name}", re.sub(r"<[^>]+>", "1", path)
        elif not path.startswith(("/api/", "/admin/")):
            yield from pages(entry.url_patterns, path, f"{entry.namespace}:" if entry.namespace else namespace)


def test_every_changing_api_route_has_its_words_and_no_words_lack_a_route():
    paths = ninja_api.get_openapi_schema(path_prefix="/")["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path] if method != "get"}
    assert routes == {route for route in KNOWN if " " in route}


def test_every_page_that_takes_a_post_has_its_words(visitor):
    found = dict(pages(get_resolver().url_patterns))
    unknown = {name: visitor.post(path).status_code for name, path in found.items() if name not in KNOWN}
    assert {name for name, status in unknown.items() if status != 405} == set()
    assert {name for name in KNOWN - found.keys() if " " not in name} == {
        "admin:logout",
        "admin:password_change",
        "oidc-start",
    }


def test_a_route_without_words_is_recorded_all_the_same(visitor, news, monkeypatch):
    monkeypatch.delitem(WORDS, "accounts:set_email")
    visitor.post("/accounts/profile/email/", {"email": ""})
    assert news() == ["page: admin used accounts:set_email"]


def test_a_machines_life_is_recorded_once_and_searches_and_refusals_are_not(api, visitor, load, news, step):
    load("lab", host("a"))
    body = {"request_id": uuid.uuid4(), "machine": {"name": "train", "startup_script": "echo hush"}}
    api.post("/machines", json=body)
    machine = api.post("/machines", json=body).json()["items"][0]["id"]
    api.post("/schedule", json={})
    visitor.post("/compose/", {"cpus": "1"})
    assert api.post("/machines", json={"resources": {"gpus": 9}}).status_code == 409
    assert api.post(f"/machines/{machine}/extend", json={"by": "1h"}).status_code == 409
    step(), step()
    visitor.post(f"/machines/{machine}/stop/")
    api.delete(f"/machines/{machine}")
    assert news() == [
        "api: admin launched train | In project default",
        "page: admin stopped machine train of admin",
        "api: admin deleted machine train of admin",
    ]


def test_the_composer_records_its_launches_and_saved_queries(visitor, load, news):
    load("lab", host("a"))
    visitor.post("/compose/", {"cpus": "1", "count": "3", "launch_all": ""})
    visitor.post("/compose/", {"cpus": "1", "query_name": "tiny", "save": ""})
    assert news() == [
        f"page: admin launched {Machine.objects.first()} and 2 more | In project default",
        "page: admin saved query tiny",
    ]


def test_a_change_names_only_the_fields_that_changed(api, visitor, news):
    api.post("/projects", json={"name": "vision", "max_gpus": 4})
    api.patch("/projects/vision", json={"max_gpus": 4, "members": ["member"]})
    api.patch("/projects/vision", json={"max_gpus": 4})
    visitor.post("/projects/vision/settings/", {"max_gpus": "many"})
    visitor.post("/projects/vision/settings/", {"max_gpus": "6"})
    visitor.post("/projects/vision/delete/")
    assert news() == [
        "api: admin added project vision | max_gpus | max_gpus: none → 4",
        "api: admin changed project vision | members | members: +member",
        "page: admin changed project vision | max_gpus,members | max_gpus: 4 → 6; members: −member",
        "page: admin deleted project vision",
    ]


def test_secrets_and_scripts_are_named_and_never_stored(api, news):
    config = {"regions": ["us-east-1"], "access_key_id": "testing", "secret_access_key": "hush-1"}
    api.post("/sources", json={"name": "cloud", "kind": "aws", "config": config})
    api.post("/templates", json={"name": "job", "request": {"machine": {"startup_script": "hush-2"}}})
    assert len(news()) == 2
    api.patch("/sources/cloud", json={"config": config | {"secret_access_key": "hush-3"}})
    api.patch("/templates/job", json={"request": {"machine": {"startup_script": "hush-4"}}})
    assert news() == [
        "api: admin changed source cloud | config.secret_access_key",
        "api: admin changed machine template job | request.machine.startup_script",
    ]
    assert "hush" not in api.get("/audit").text


def test_nodes_and_groups_are_named_and_a_refusal_that_redirects_is_no_change(api, visitor, load, news):
    node = load("lab", host("a")).nodes.get().pk
    api.post("/machines", json={})
    news()
    visitor.post("/sources/lab/delete/")
    visitor.post(f"/nodes/{node}/maintenance/", {"action": "drain"})
    api.request("PUT", f"/nodes/{node}/notes", json={"usd_per_hour": 2})
    group = api.post("/server-groups", json={"name": "db", "policy": "affinity"}).json()["id"]
    api.delete(f"/server-groups/{group}")
    assert news() == [
        "page: admin drained node a of lab",
        "api: admin changed the notes of node a of lab | usd_per_hour",
        "api: admin added server group db",
        "api: admin deleted server group db",
    ]


def test_djangos_admin_is_recorded(visitor, member, news):
    visitor.post(f"/admin/accounts/user/{member.pk}/change/", {"username": "member", "role": "viewer", "is_active": 1})
    assert news() == ["admin: admin changed user member | Changed Role."]
    ids = list(Size.objects.values_list("pk", flat=True)[:2])
    visitor.post("/admin/catalog/size/", {"action": "delete_selected", "_selected_action": ids, "post": "yes"})
    assert [" deleted size " in entry for entry in news()] == [True] * len(ids)


def test_commands_and_sign_ins_are_recorded_without_their_secrets(client, news):
    call_command("token", "ci", stdout=io.StringIO())
    call_command("login", "ci", stdout=(link := io.StringIO()))
    for name in ("ci", "a password in the wrong field"):
        client.post("/accounts/login/", {"username": name, "password": "wrong"})
    client.get(re.search(r"/accounts/link/\w+", link.getvalue())[0])
    client.post("/accounts/logout/")
    client.post("/accounts/logout/")
    assert news() == [
        "command: added user ci | role: member",
        "command: made an API token for ci | Made on the command line",
        "command: made a sign-in link for ci",
        "page: was refused a sign-in as ci | With a password",
        "page: ci signed in | With a link",
        "page: ci signed out",
    ]


def test_a_revocation_is_recorded_only_if_the_token_was_ones_own(visitor, client_as, admin, member, news):
    path = f"/accounts/profile/tokens/{admin.api_tokens.get().pk}/revoke/"
    client_as(member).post(path)
    visitor.post(path)
    assert news() == ["page: admin revoked API token tests"]


def test_a_request_that_is_only_sent_elsewhere_is_no_change(api, client_as, member, news):
    visitor = client_as(member)
    visitor.post("/admin/password_change/")
    visitor.put("/accounts/profile/password/")
    api.delete("/openapi.json")
    assert news() == []


def test_the_import_command_is_recorded(news, tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpus\na,4\n")
    call_command("import", tmp_path / "nodes.csv", source="lab", stdout=io.StringIO())
    assert news() == ["command: imported a file into source lab"]


def test_admins_alone_filter_and_page_the_trail(api, api_as, visitor, client_as, member):
    assert (api_as(member).get("/audit").status_code, client_as(member).get("/audit/").status_code) == (403, 403)
    AuditEntry.objects.bulk_create(
        AuditEntry(username="ci", action="launched", subject=f"<b>job-{number}", via="api") for number in range(60)
    )
    found = api.get("/audit", params={"user": "CI", "q": "job-5 Launched", "via": "api", "limit": 2}).json()
    assert (found["count"], [entry["subject"] for entry in found["items"]]) == (11, ["<b>job-59", "<b>job-58"])
    assert api.get("/audit", params={"since": "2999-01-01T00:00:00Z"}).json()["count"] == 0
    assert api.get("/audit", params={"since": "0001-01-01T00:00:00+10:00"}).status_code == 422
    page = visitor.get("/audit/", {"user": "ci", "page": 2}).text
    assert page.count("&lt;b&gt;job-") == 10
    assert visitor.get("/audit/", {"q": "a " * 500, "page": "x"}).status_code == 200


def test_old_entries_are_pruned(db):
    for days in (399, 401):
        AuditEntry.objects.create(at=timezone.now() - timedelta(days=days), action=str(days))
    trail.prune()
    assert AuditEntry.objects.get().action == "399"


def test_the_page_names_each_changed_field_once(client_as, admin):
    AuditEntry.objects.create(fields=["allow_launch", "config.hosts"], detail="allow_launch: false → true", via="api")
    page = client_as(admin).get("/audit/").text
    assert (page.count("allow_launch"), page.count("config.hosts")) == (1, 1)
