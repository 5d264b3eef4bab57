import html
from dataclasses import replace
from datetime import timedelta

import pytest
import time_machine
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.utils import timezone

from dashboard.inventory.models import Source
from dashboard.inventory.sync import sync_source
from scheduler_core.model.node import Gpu, Node
from scheduler_core.model.source import Inventory, Traits
from scheduler_core.providers.protocol import ProviderError
from scheduler_core.providers.registry import KINDS
from tests.fixtures import host


@pytest.fixture
def api(api_as, admin):
    return api_as(admin)


@pytest.fixture
def sync(api, monkeypatch):
    """Reads the source `here` once, with these nodes or this error as its provider's answer."""

    class Reader:
        def read(self):
            if isinstance(self.answer[0], Exception):
                raise self.answer[0]
            return Inventory(self.answer, traits=Traits(launches=True))

    monkeypatch.setitem(KINDS, "local", replace(KINDS["local"], reader=lambda config, site: Reader()))
    assert api.post("/sources", json={"name": "here", "kind": "local"}).json()["status"] == "syncing"

    def sync(*answer):
        Reader.answer = answer
        assert api.post("/sources/here/sync").status_code == 202
        sync_source(Source.objects.get(name="here").pk)
        return api.get("/sources/here").json()

    return sync


def test_a_failed_sync_keeps_the_last_reading_until_it_is_stale(api, sync):
    assert sync(host("a", gpus=2))["status"] == "ok"
    source = sync(ProviderError("nvidia-smi did not answer."))
    assert (source["status"], source["error"], source["node_count"]) == ("error", "nvidia-smi did not answer.", 1)
    assert api.post("/schedule", json={}).json()["count"] == 1
    with time_machine.travel(timezone.now() + timedelta(seconds=46)):
        [node] = api.get("/nodes").json()["items"]
        assert (node["stale"], node["free"]["gpus"], node["free"]["cpus"]) == (True, 0, 0)
        assert api.post("/machines", json={}).status_code == 409
    assert sync(host("a", gpus=2))["error"] is None


def test_the_last_known_cards_of_a_failing_tool_are_offline_and_say_why(api, sync, client, admin):
    fault = "nvidia-smi failed: Driver/library version mismatch"
    sync(Node("a", 8, gpus=(Gpu("T4", "NVIDIA", device_id="GPU-a"),)))
    sync(Node("a", 8, gpu_faults={"NVIDIA": fault}))
    [node] = api.get("/nodes").json()["items"]
    assert [(card["model"], card["state"], card["reason"]) for card in node["gpus"]] == [("T4", "offline", fault)]
    assert (node["free"]["cpus"], node["gpu_faults"]) == (8, {"NVIDIA": fault})
    client.force_login(admin)
    assert client.get(f"/nodes/{node['id']}/").text.count(fault) == 2


def test_a_node_with_one_blocked_card_is_not_called_unavailable(api, sync, client, admin):
    sync(Node("a", 8, gpus=(Gpu("A30", condition="blocked", reason="MIG is on"), Gpu("A30"))))
    client.force_login(admin)
    page = client.get(f"/nodes/{api.get('/nodes').json()['items'][0]['id']}/").text
    assert ("1 GPU blocked" in page, "MIG is on." in page, "Not available" in page) == (True, True, False)


def test_this_computer_under_a_new_name_is_the_same_node(api, sync):
    sync(host("laptop.office", gpus=1))
    api.post("/machines", json={"resources": {"gpus": 1}})
    sync(host("laptop.home", gpus=1))
    assert [(node["name"], node["free"]["gpus"]) for node in api.get("/nodes").json()["items"]] == [("laptop.home", 0)]


def test_the_sources_page_offers_what_suits_each_kind(sync, load, client_as, admin):
    sync(host("a"))
    load("lab", host("b"), simulate=False)
    page = client_as(admin).get("/sources/").text
    offered = ("/sources/here/sync/", "/sources/here/settings/", "import/?source=lab")
    withheld = ("/sources/lab/sync/", "/sources/lab/settings/", "import/?source=here")
    assert [link in page for link in (*offered, *withheld)] == [True] * 3 + [False] * 3


def test_a_node_that_disappears_from_a_sync_goes_down(api, sync, monkeypatch):
    monkeypatch.setitem(KINDS, "local", replace(KINDS["local"], only_one=False))
    sync(host("a"), host("b"))
    sync(host("a"))
    assert [node["status"] for node in api.get("/nodes").json()["items"]] == ["up", "down"]


def test_settings_are_checked_and_changed_one_by_one(api, sync):
    defaults = api.get("/sources/here").json()["config"]
    assert api.patch("/sources/here", json={"config": {"default_cpus": 3}}).json()["config"]["default_cpus"] == 3
    refusal = api.patch("/sources/here", json={"config": {"default_cpus": -1}, "allow_launch": False})
    assert (refusal.status_code, refusal.json()["fields"]) == (422, ["config.default_cpus"])
    assert api.get("/sources/here").json()["allow_launch"] is True
    assert api.patch("/sources/here", json={"config": {"default_cpus": None}}).json()["config"] == defaults


def test_the_settings_page_saves_and_shows_a_fault_beside_its_field(api, sync, client_as, admin):
    client = client_as(admin)
    assert client.post("/sources/here/settings/", {"default_cpus": "-1"}).context["form"].errors.keys() == {
        "default_cpus"
    }
    assert client.post("/sources/here/settings/", {"default_cpus": "2,5"}).status_code == 302
    source = api.get("/sources/here").json()
    assert (source["config"]["default_cpus"], source["allow_launch"]) == (2.5, False)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"name": "twin", "kind": "local"}, 409),
        ({"name": "HERE", "kind": "file"}, 409),
        ({"name": "a b", "kind": "file"}, 422),
        ({"name": "x", "kind": "floppy"}, 422),
        ({"name": "x", "kind": "file", "config": {"path": "/etc"}}, 422),
        ({"name": "x", "kind": "file", "projects": ["nobody"]}, 422),
    ],
)
def test_a_source_that_cannot_be_made_leaves_nothing(api, sync, body, status):
    assert api.post("/sources", json=body).status_code == status
    assert Source.objects.count() == 1


def test_a_source_is_deleted_only_once_its_machines_are(api, load, step):
    load("lab", host("a"))
    machine = api.post("/machines", json={}).json()["items"][0]
    assert api.delete("/sources/lab").status_code == 409
    api.delete(f"/machines/{machine['id']}")
    step()
    assert api.delete("/sources/lab").status_code == 204
    assert api.get("/nodes").json()["count"] == 0
    assert api.get(f"/machines/{machine['id']}").json()["node"]["source"] == "lab"


def test_only_admins_change_sources(api_as, client_as, member, load):
    load("lab", host("a"))
    api, client = api_as(member), client_as(member)
    replies = [
        api.post("/sources", json={"name": "x", "kind": "file"}),
        api.patch("/sources/lab", json={}),
        api.delete("/sources/lab"),
        api.post("/sources/lab/sync"),
        *(
            client.post(f"/sources/{path}/")
            for path in ("import", "add-local", "lab/settings", "lab/sync", "lab/delete")
        ),
    ]
    assert {reply.status_code for reply in replies} == {403}


def test_a_members_server_group_is_theirs_to_change(api, api_as, member, viewer):
    body = {"name": "db", "policy": "anti-affinity", "max_server_per_host": 2}
    assert api_as(viewer).post("/server-groups", json=body).status_code == 403
    assert api.post("/server-groups", json=body | {"policy": "affinity"}).status_code == 422
    theirs, admins = (
        f"/server-groups/{who.post('/server-groups', json=body).json()['id']}" for who in (api_as(member), api)
    )
    assert api_as(member).patch(theirs, json={"name": "cache"}).json().items() >= (body | {"name": "cache"}).items()
    assert (api_as(member).delete(admins).status_code, api_as(member).delete(theirs).status_code) == (403, 204)


def test_an_upload_is_previewed_before_it_changes_anything(api, client_as, admin, load):
    load("our-lab", host("old"), host("a"), simulate=False)
    client, file = (
        client_as(admin),
        SimpleUploadedFile("Our Lab.csv", "Name;CPUs;Memory GiB\na;8;31,5\n".encode("utf-8-sig")),
    )
    preview = client.post("/sources/import/", {"file": file})
    assert "Of its 2 nodes, 1 is not in this file" in preview.text
    assert api.get("/nodes").json()["count"] == 2
    confirmation = {"upload": preview.context["upload"], "source": "our-lab"}
    assert client.post("/sources/import/", confirmation).url == "/nodes/?source=our-lab"
    [node] = api.get("/nodes").json()["items"]
    assert (node["total"]["memory_gib"], node["launchable"]) == (31.5, False)
    assert client.post("/sources/import/", confirmation).status_code == 404


def test_a_bad_upload_names_row_column_and_value(client_as, admin):
    file = SimpleUploadedFile("lab.csv", b"name,cpus\na,4\nb,many\n")
    page = client_as(admin).post("/sources/import/", {"file": file})
    assert 'Row 3, column "cpus": "many"' in html.unescape(page.text)
    assert not Source.objects.exists()


@pytest.mark.parametrize(
    ("file_name", "source"), [("服务器.csv", "imported"), ("here.csv", "here-2"), ("a.csv.gz", "a")]
)
def test_an_upload_without_a_name_gets_one_that_it_can_have(sync, client_as, admin, file_name, source):
    preview = client_as(admin).post("/sources/import/", {"file": SimpleUploadedFile(file_name, b"name,cpus\na,4\n")})
    assert preview.context["options"].source == source


@pytest.mark.parametrize(
    ("text", "tick", "words"),
    [
        ("provider,instance_type,cpus,usd_per_hour\naws,t3.small,2,0.02", "", "lists cloud prices. Import it with "),
        ("name,cpus\na,4", "on", "lists nodes. Import it without "),
        ("name,cpus,gpu_model\na,4,H100", "", "needs its number of cards"),
    ],
)
def test_a_file_that_is_not_what_it_was_taken_for_says_so(client_as, admin, text, tick, words):
    file = SimpleUploadedFile("lab.csv", text.encode())
    assert words in client_as(admin).post("/sources/import/", {"file": file, "prices": tick}).text


def test_the_command_does_not_replace_a_source_of_another_kind(sync, tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpus\na,4\n")
    with pytest.raises(CommandError, match="not an imported file"):
        call_command("import", tmp_path / "nodes.csv", source="here")
