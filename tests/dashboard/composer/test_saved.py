import pytest

from dashboard.accounts.models import Project
from dashboard.composer import saved
from dashboard.composer.models import SavedQuery
from dashboard.inventory.models import Node
from tests.dashboard.composer.pages import Page


def test_a_saved_query_is_the_request_and_loads_as_it_was(compose):
    page = compose("gpus=1&clear=cpus").submit(save="", query_name=" one  GPU ", startup_script="echo hi")
    query = SavedQuery.objects.get(name="one GPU")
    assert query.request == {"resources": {"gpus": 1, "memory_gib": 32}, "machine": {"startup_script": "echo hi"}}
    loaded = Page.open(page.client, path=query.get_absolute_url()).submit()
    assert loaded.response.context["form"].document() == query.request


def test_a_taken_name_is_replaced_only_by_overwrite(compose):
    page = compose("cpus=1").submit(save="", query_name="Mine")
    assert "already have a query named" in page.submit(save="", query_name="mine", cpus="2").text
    page = page.submit(overwrite=page.buttons("overwrite")[0], cpus="3")
    assert SavedQuery.objects.get().request == {"resources": {"cpus": 3}}
    assert not page.submit(delete=page.buttons("delete")[0], cpus="many").buttons("delete")


def test_a_key_is_refused_beside_its_field(compose, private_key):
    page = compose().submit(save="", query_name="keyed", ssh_private=private_key)
    assert "cannot hold a private key" in page.errors("ssh_private")
    assert not SavedQuery.objects.exists()


@pytest.mark.parametrize("typed", [{"query_name": " "}, {"query_name": "x" * 81}, {"query_name": "x", "cpus": "?"}])
def test_a_bad_name_or_request_is_not_saved(compose, typed):
    assert "The query was not saved" in compose().submit(save="", **typed).text
    assert not SavedQuery.objects.exists()


def test_a_user_keeps_only_so_many(compose, monkeypatch):
    monkeypatch.setattr(saved, "MAX_QUERIES", 1)
    assert "Delete one first" in compose().submit(save="", query_name="a").submit(save="", query_name="b").text


def test_only_the_owner_lists_and_changes_a_query_and_its_address_cannot_be_guessed(compose, admin):
    compose("cpus=1").submit(save="", query_name="members-own")
    query, page = SavedQuery.objects.get(), compose("", admin)
    assert "members-own" not in page.html
    guesses = f"/compose/saved/{query.pk}/", f"/compose/saved/{query.pk}/{'0' * 20}/"
    assert {page.client.get(guess).status_code for guess in guesses} == {404}
    assert {page.submit(**{button: query.pk}).response.status_code for button in ("overwrite", "delete")} == {404}
    assert SavedQuery.objects.get().request == {"resources": {"cpus": 1}}


def reopened(page):
    return Page.open(page.client, path=SavedQuery.objects.get().get_absolute_url())


def test_a_colleague_opens_a_querys_address_and_gets_all_but_its_code(compose, viewer):
    compose("cpus=3&count=2").submit(save="", query_name="q", startup_script="echo private", command="run private")
    page = reopened(compose("", viewer))
    assert (page.value("cpus"), page.value("count")) == ("3", "2")
    assert "This link leaves out a start-up script or a command" in page.text
    assert "echo private" not in page.html
    assert "run private" not in page.html


def test_every_field_comes_back_and_an_end_that_has_passed_says_so(compose, member, time_machine):
    time_machine.move_to("2030-01-01T12:00Z")
    member.projects.add(Project.objects.create(name="vision"))
    times = "starts_at=2030-01-02T09:00&starts_at_zone=Asia/Tokyo&until=2030-01-04T18:00&until_zone=Asia/Tokyo"
    page = compose(f"gpus=1&clear=cpus&count=2&project=vision&node={Node.objects.get(name='t4').pk}&{times}")
    page.submit(save="", query_name="all")
    assert reopened(page).response.context["link"] == page.response.context["link"]
    time_machine.move_to("2030-01-05T12:00Z")
    assert "already passed" in reopened(page).errors("until")


def test_the_fair_share_of_a_saved_query_still_follows_the_gpus(compose):
    page = compose("gpus=1&gpu_models=A100").submit(save="", query_name="fair")
    assert reopened(page).submit(gpus="2").value("cpus") == "32"


def test_a_query_from_before_pages_were_kept_asks_for_what_it_did_at_its_old_address(compose, member):
    query = SavedQuery.objects.create(owner=member, name="old", request={"resources": {"gpus": 1}})
    page = Page.open(compose().client, path=f"/compose/saved/{query.pk}/")
    assert page.address == query.get_absolute_url()
    assert page.response.context["form"].document() == query.request
