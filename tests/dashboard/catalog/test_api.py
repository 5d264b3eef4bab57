import pytest

from dashboard.catalog.models import MachineTemplate
from scheduler_core.model.node import ServerGroup
from scheduler_core.model.ssh_keys import generate_key
from tests.fixtures import host

GROUP_ID = "5d1f0c52-7c1e-4b0a-9f43-2a6e8d9b7c10"
TRAIN = {
    "name": "train",
    "description": "Two GPUs.",
    "request": {"resources": {"gpus": 2}, "machine": {"name": "job", "startup_script": "private-words"}},
    "locked": ["resources.gpus"],
}


@pytest.fixture
def api(api_as, admin):
    client = api_as(admin)
    created = client.post("/templates", json=TRAIN)
    assert (created.status_code, created.json()) == (201, TRAIN)
    return client


def test_a_template_is_read_changed_and_deleted(api):
    assert api.get("/templates").json() == {"count": 1, "items": [TRAIN]}
    assert api.patch("/templates/train", json={"name": "fit", "locked": None}).status_code == 200
    assert api.get("/templates/fit").json() == TRAIN | {"name": "fit", "locked": []}
    assert api.delete("/templates/fit").status_code == 204
    assert api.get("/templates/fit").status_code == 404


def test_a_name_is_taken_in_any_letter_case(api):
    assert api.post("/templates", json={"name": "TRAIN"}).status_code == 409
    assert api.post("/templates", json={"name": "other"}).status_code == 201
    assert api.patch("/templates/other", json={"name": "train"}).status_code == 409


def test_members_read_without_the_script_and_cannot_write(api, api_as, member):
    client = api_as(member)
    assert client.get("/templates/train").json()["request"]["machine"] == {"name": "job"}
    assert b"private-words" not in client.get("/templates").content
    assert client.post("/templates", json={"name": "mine"}).status_code == 403
    assert client.patch("/templates/train", json={"locked": []}).status_code == 403
    assert client.delete("/templates/train").status_code == 403


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": "a/b"}, "name"),
        ({"name": None}, "name"),
        ({"name": "x" * 64}, "name"),
        ({"description": "x" * 501}, "description"),
        ({"description": "a\0"}, "description"),
        ({"lock": []}, "lock"),
        ({"locked": ["resources.gpu"]}, "Did you mean resources.gpus?"),
        ({"locked": ["template"]}, "can be locked"),
        ({"request": {"resources": {"gpus": 1.5}}}, "resources.gpus"),
        ({"request": {"template": "small"}}, "another template"),
        ({"request": {"machine": {"ssh_private": generate_key()[0]}}}, "cannot hold machine.ssh_private"),
        ({"request": {"scheduling": {"preemptible": True, "automatic_restart": True}}}, "automatic_restart"),
    ],
)
def test_a_bad_template_is_refused_and_nothing_changes(api, change, words):
    for reply in (api.patch("/templates/train", json=change), api.post("/templates", json={"name": "new"} | change)):
        assert (reply.status_code, words in reply.json()["detail"]) == (422, True), reply.json()
        assert b"OPENSSH" not in reply.content
    assert api.get("/templates").json()["items"] == [TRAIN]


def test_open_pages_hear_of_each_change(api, published):
    assert "templates" in published(lambda: api.patch("/templates/train", json={"description": ""}))
    assert "templates" in published(MachineTemplate.objects.all().delete)


@pytest.mark.parametrize(
    ("path", "wrong", "right", "meant"),
    [("filters.sources", ["labb"], ["LAB"], "lab"), ("hints.group", GROUP_ID[:-1] + "1", GROUP_ID, f"{GROUP_ID} (db)")],
)
def test_a_source_or_group_that_does_not_exist_is_refused(api, load, path, wrong, right, meant):
    load("lab", host("a"), groups=(ServerGroup(GROUP_ID, "db", "affinity"),))
    part, name = path.split(".")
    body = {"name": "new", "request": {part: {name: wrong}}}
    for reply in (api.post("/templates", json=body), api.patch("/templates/train", json=body)):
        assert reply.status_code == 422
        assert f'"{path}"' in reply.text
        assert f"Did you mean {meant}?" in reply.text
    assert api.get("/templates").json()["items"] == [TRAIN]
    assert api.patch("/templates/train", json={"request": {part: {name: right}}}).status_code == 200
