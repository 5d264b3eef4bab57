import pytest

from dashboard.accounts.models import AuditEntry, Project
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.queue import admit_when_changed
from tests.fixtures import host

NO_LIMITS = dict.fromkeys(
    (
        "max_gpus",
        "max_gpus_per_member",
        "monthly_budget_usd",
        "max_lifetime",
        "max_idle",
        "max_booking_ahead",
        "max_booked_gpu_hours",
    )
)


@pytest.fixture
def api(api_as, admin):
    return api_as(admin)


@pytest.fixture
def vision(api, member):
    return api.post("/projects", json={"name": "vision", "members": [" Member "], "max_gpus": 4, "max_lifetime": "2h"})


def test_a_project_takes_a_duration_and_answers_in_seconds(api, vision):
    expected = NO_LIMITS | {"name": "vision", "members": ["member"], "templates_only": False}
    assert (vision.status_code, vision.json()) == (201, expected | {"max_gpus": 4, "max_lifetime": 7200})
    assert [project["name"] for project in api.get("/projects").json()["items"]] == ["default", "vision"]


def test_null_clears_a_limit_and_what_is_left_out_stays(api, vision):
    changed = api.patch("/projects/vision", json={"max_gpus": None, "templates_only": True}).json()
    assert changed == vision.json() | {"max_gpus": None, "templates_only": True} == api.get("/projects/VISION").json()
    assert api.patch("/projects/vision", json=changed).json() == changed


@pytest.mark.parametrize(
    "fault",
    [
        {"name": "two words"},
        {"max_gpus": -1},
        {"max_gpus": True},
        {"monthly_budget_usd": 1e300},
        {"max_lifetime": "soon"},
        {"max_lifetime": 0},
        {"members": ["nobody"]},
        {"members": ["\0"]},
        {"max_gpu": 1},
    ],
)
def test_a_bad_field_is_named_and_nothing_is_made_or_changed(api, vision, fault):
    for reply in (api.post("/projects", json={"name": "new"} | fault), api.patch("/projects/vision", json=fault)):
        assert (reply.status_code, reply.json()["fields"]) == (422, list(fault))
    assert api.get("/projects").json()["items"][1:] == [vision.json()]


def test_a_name_is_taken_in_any_letter_case(api, vision):
    assert api.post("/projects", json={"name": "Vision"}).status_code == 409


def test_members_read_and_only_admins_write(api_as, client_as, member, vision):
    api, browser = api_as(member), client_as(member)
    assert api.get("/projects/vision").status_code == 200
    replies = [api.post("/projects", json={"name": "a"}), api.patch("/projects/vision", json={})]
    replies += [api.delete("/projects/vision")]
    replies += [browser.post(f"/projects/{path}/") for path in ("add", "vision/settings", "vision/delete")]
    assert {reply.status_code for reply in replies} == {403}


def test_a_project_in_use_is_not_deleted_and_a_deleted_one_frees_its_name(api, member, vision, load, step):
    load("lab", host("a"))
    machine = api.post("/machines", json={"project": "vision"}).json()["items"][0]
    api.patch("/sources/lab", json={"projects": ["vision"]})
    assert api.delete("/projects/default").status_code == 409
    assert "still has 1 machine" in api.delete("/projects/vision").json()["detail"]
    api.delete(f"/machines/{machine['id']}")
    step(), step()
    assert "lab" in api.delete("/projects/vision").json()["detail"]
    api.patch("/sources/lab", json={"projects": []})
    assert api.delete("/projects/vision").status_code == 204
    assert api.get("/projects/vision").status_code == 404
    assert not Project._base_manager.get(name="vision").members.exists()
    assert api.get(f"/machines/{machine['id']}").json()["project"] == "vision"
    assert api.post("/projects", json={"name": "vision"}).json()["members"] == []


def test_a_change_of_members_reaches_the_queue_at_once(api, api_as, member, vision, load):
    load("lab", host("a"))
    api_as(member).post("/machines", json={"project": "vision", "resources": {"gpus": 1}, "wait": True})
    api.patch("/projects/vision", json={"members": []})
    load("lab", host("a", gpus=1))
    admit_when_changed()
    assert "no longer in the project" in Machine.objects.get(state="waiting").outlook
    api.patch("/projects/vision", json={"members": ["member"]})
    admit_when_changed()
    assert Machine.objects.get().state == "starting"


def test_the_form_reads_what_people_type_and_keeps_it_after_a_fault(client_as, admin, member, api):
    browser = client_as(admin)
    form = {"name": "vision", "monthly_budget_usd": "$ 250", "max_lifetime_seconds": "1 D", "members": [member.pk]}
    for fault in ("nan", "inf", "-1"):
        page = browser.post("/projects/add/", form | {"max_gpus": fault}).text
        assert "errorlist" in page
        assert "$ 250" in page
    assert browser.post("/projects/add/", form).status_code == 302
    assert "already" in browser.post("/projects/add/", form).text
    made = api.get("/projects/vision").json()
    assert (made["monthly_budget_usd"], made["max_lifetime"], made["members"]) == (250, 86_400, ["member"])
    assert 'value="1 d"' in browser.get("/projects/vision/settings/").text
    browser.post("/projects/vision/settings/", {})
    assert api.get("/projects/vision").json() == made | NO_LIMITS | {"members": []}


def test_everyone_sees_where_their_own_projects_stand(api, api_as, client_as, member, viewer, vision, load):
    load("lab", host("a", gpus=8))
    api.patch("/projects/vision", json={"max_gpus_per_member": 2})
    api.post("/machines", json={"project": "vision", "resources": {"gpus": 2}})
    api_as(member).post("/machines", json={"project": "vision", "resources": {"gpus": 1}})
    page = client_as(member).get("/projects/").text
    assert '3 <span class="muted">/ 4' in page
    assert '1 <span class="muted">/ 2' in page
    assert "vision" not in client_as(viewer).get("/projects/").text


def test_an_admin_is_told_who_can_go_around_a_gpu_limit(client_as, admin, member, viewer):
    Project.objects.create(name="vision", max_gpus_per_member=2).members.set([admin, member, viewer])
    assert '">member may also launch in <a href="/projects/default/' in client_as(admin).get("/projects/").text
    assert "may also launch" not in client_as(member).get("/projects/").text
    Project.default().members.remove(member)
    assert "may also launch" not in client_as(admin).get("/projects/").text


@pytest.mark.parametrize(("typed", "usd"), [("$1,500.50", 1500.5), ("1,000,000", 1e6), ("1 500", 1500), ("2,5", 2.5)])
def test_a_budget_is_read_as_people_write_it(client_as, admin, typed, usd):
    client_as(admin).post("/projects/default/settings/", {"monthly_budget_usd": typed})
    assert Project.default().monthly_budget_usd == usd


def test_a_lifetime_without_a_unit_is_not_taken_for_seconds(client_as, admin):
    assert "such as 8 h" in client_as(admin).post("/projects/default/settings/", {"max_lifetime_seconds": "8"}).text
    assert Project.default().max_lifetime_seconds is None


def test_only_someone_who_may_launch_is_told_to_ask_for_a_project(client_as, member, viewer):
    Project.objects.get().members.clear()
    assert "until an admin adds you to one" in client_as(member).get("/projects/").text
    assert "A viewer needs none" in client_as(viewer).get("/projects/").text


def test_caps_on_bookings_are_set_shown_and_recorded(api, client_as, admin):
    caps = {"max_booking_ahead": "2 weeks", "max_booked_gpu_hours": 200}
    assert api.patch("/projects/default", json=caps).json()["max_booking_ahead"] == 14 * 86_400
    assert "14 d" in AuditEntry.objects.get(action="changed project").detail
    assert api.patch("/projects/default", json={"max_booking_ahead": 0}).status_code == 422
    client = client_as(admin)
    assert "Up to 14 d ahead<br>200 GPU-hours" in client.get("/projects/").text
    page = client.get("/projects/default/settings/")
    assert page.context["form"].initial["max_booking_ahead_seconds"] == "14 d"
    typed = {"max_booking_ahead_seconds": "3d", "max_booked_gpu_hours": "0", "seen": page.context["seen"]}
    client.post("/projects/default/settings/", typed)
    assert (Project.default().max_booking_ahead_seconds, Project.default().max_booked_gpu_hours) == (3 * 86_400, 0)
