import re
from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import Project, User
from dashboard.inventory.models import Source
from dashboard.machines.actions.launch import LaunchRequest, launch
from tests.fixtures import host


@pytest.fixture
def visitor(client_as, admin):
    return client_as(admin)


def link_in(reply):
    return re.search(r"/accounts/welcome/\w+", reply.text)[0]


def works(link):
    return Client().get(link).status_code == 200


def test_an_invitation_survives_a_preview_works_once_and_leads_to_a_password(visitor, client):
    project = Project.objects.create(name="vision")
    link = link_in(visitor.post("/people/", {"username": " vision-1 ", "role": "viewer", "projects": [project.pk]}))
    user = User.objects.get(username="vision-1", role="viewer")
    assert list(user.projects.all()) == [project]
    assert works(link)
    assert "Set a password" in client.post(link, follow=True).text
    assert not works(link)
    client.post("/accounts/profile/password/", dict.fromkeys(("new_password1", "new_password2"), "correct horse"))
    assert Client().login(username="vision-1", password="correct horse")


@pytest.mark.parametrize("name", ["ADMIN", "two words", "", "x" * 151])
def test_a_taken_or_unusable_name_gets_no_link(visitor, name):
    page = visitor.post("/people/", {"username": name, "role": "member"}).text
    assert "errorlist" in page
    assert "/accounts/welcome/" not in page
    assert User.objects.get().is_admin


@pytest.mark.parametrize(("has_signed_in", "hours"), [(False, 7 * 24), (True, 24)])
def test_a_link_replaces_the_last_and_expires(visitor, client_as, member, has_signed_in, hours):
    if has_signed_in:
        client_as(member)
    first, second = (link_in(visitor.post(f"/people/{member.pk}/", {"link": ""})) for _ in range(2))
    assert not works(first)
    for later, expected in ((hours - 1, True), (hours + 1, False)):
        with time_machine.travel(timezone.now() + timedelta(hours=later)):
            assert works(second) == expected


def test_only_admins_see_or_change_people(client_as, member):
    visitor, paths = client_as(member), ("/people/", f"/people/{member.pk}/", f"/people/{member.pk}/disable/")
    replies = [send(path, {"role": "admin"}) for path in paths for send in (visitor.get, visitor.post)]
    assert {reply.status_code for reply in replies} == {403}


def test_the_last_admin_stays_one(visitor, admin, member):
    assert "only admin" in visitor.post(f"/people/{admin.pk}/", {"role": "member"}, follow=True).text
    assert visitor.post(f"/people/{admin.pk}/disable/").status_code == 409
    assert visitor.post(f"/people/{member.pk}/", {"role": "owner"}).status_code == 422
    visitor.post(f"/people/{member.pk}/", {"role": "admin"})
    assert visitor.post(f"/people/{admin.pk}/", {"role": "viewer"})["Location"] == "/"
    assert User.objects.get(role="admin") == member


@pytest.mark.parametrize("path", ["/people/{}/disable/", "/admin/accounts/user/{}/change/"])
def test_disabling_ends_tokens_links_and_sessions_for_good(visitor, client_as, api_as, member, path):
    session, api, bystander = client_as(member), api_as(member), client_as(ensure_user("other"))
    link = link_in(visitor.post(f"/people/{member.pk}/", {"link": ""}))
    visitor.post(path.format(member.pk), {"username": "member", "role": "member"})
    assert api.get("/me").status_code == 401
    assert visitor.post(f"/people/{member.pk}/", {"link": ""}).status_code == 403
    visitor.post(f"/people/{member.pk}/", {"enable": ""})
    assert User.objects.get(pk=member.pk).is_active
    assert (api.get("/me").status_code, session.get("/projects/").status_code, works(link)) == (401, 302, False)
    assert bystander.get("/projects/").status_code == 200


def test_a_rows_button_leads_back_to_the_same_search(visitor, member):
    assert f'action="/people/{member.pk}/?q=mem"' in visitor.get("/people/?q=mem").text
    assert visitor.post(f"/people/{member.pk}/?q=mem", {"role": "viewer"})["Location"] == "/people/?q=mem"


@pytest.mark.parametrize(("address", "is_warned"), [("http://localhost:8000", True), ("https://yard.example", False)])
def test_a_link_that_no_other_computer_can_open_says_so(visitor, member, settings, address, is_warned):
    settings.SITE_URL = address
    assert ("NODEYARD_URL" in visitor.post(f"/people/{member.pk}/", {"link": ""}).text) == is_warned


def test_the_invitation_shows_each_projects_gpu_limit(visitor):
    Project.objects.create(name="vision", max_gpus=8, max_gpus_per_member=1)
    page = visitor.get("/people/").text
    assert "default · no GPU limit" in page
    assert "vision · 1 GPU for each member, 8 GPUs in all" in page


def test_the_api_invites_lists_and_changes_users(api_as, admin):
    api = api_as(admin)
    made = api.post("/users", json={"username": "Émile", "role": "viewer"}).json()
    assert (made["role"], made["active"], made["projects"]) == ("viewer", True, ["default"])
    assert Client().get(made["link"][made["link"].index("/accounts/") :]).status_code == 200
    assert api.post("/users", json={"username": "émile"}).status_code == 409
    assert api.post("/users", json={"username": "two words"}).status_code == 422
    assert api.post("/users", json={"username": "new", "projects": ["none"]}).status_code == 422
    changed = api.patch("/users/émile", json={"role": "admin", "active": False}).json()
    assert (changed["username"], changed["role"], changed["active"]) == ("Émile", "admin", False)
    assert [one["username"] for one in api.get("/users").json()["items"]] == ["admin", "Émile"]
    assert {api.patch("/users/admin", json=body).status_code for body in ({"active": False}, {"role": "member"})} == {
        409
    }
    assert api.get("/users/nobody").status_code == 404


def test_the_admin_cannot_rename_a_user_to_anothers_name_in_other_letters(visitor, member):
    ensure_user("Émile")
    form = {"username": "émile", "role": "member", "is_active": "on"}
    assert "That name is taken" in visitor.post(f"/admin/accounts/user/{member.pk}/change/", form).text


def test_an_older_pair_of_names_stays_two_users(visitor, api_as, admin):
    pair = [User.objects.create(username=name) for name in ("Émile", "émile")]
    for user in pair:
        visitor.post("/projects/default/settings/", {"members": [user.pk]})
        assert list(Project.default().members.all()) == [user]
        assert api_as(admin).patch(f"/users/{user}", json={"role": "viewer"}).json()["username"] == user.username


@pytest.mark.parametrize("twin", ["émile", "ÉMILE", "E\N{COMBINING ACUTE ACCENT}mile", "Éｍｉｌｅ"])
def test_a_name_is_taken_in_every_spelling(visitor, twin):
    ensure_user("Émile")
    assert "There is a user named Émile already" in visitor.post("/people/", {"username": twin, "role": "member"}).text
    assert ensure_user(twin).username == "Émile"


def test_renaming_a_user_says_first_that_their_personal_folder_changes(visitor, member):
    Source.objects.create(name="here", kind="local", config={"mounts": ["/data/{user}:/work"]})
    form = {"username": "renamed", "role": "member", "is_active": "on"}
    question = visitor.post(f"/admin/accounts/user/{member.pk}/change/", form)
    assert ("folder renamed instead of member" in question.text, User.named("renamed")) == (True, None)


def test_deleting_a_user_who_has_launched_offers_to_disable_them(visitor, member, load):
    load("lab", host("n0"))
    launch(member, LaunchRequest({}))
    path = f"/admin/accounts/user/{member.pk}/delete/"
    page = visitor.post(path, {"post": "yes"}).text
    assert f'href="/people/{member.pk}/disable/"' in page
    assert "in use by" not in page
    visitor.post(f"/people/{member.pk}/disable/")
    assert "already disabled" in visitor.get(path).text
