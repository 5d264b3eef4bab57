import pytest

from dashboard.composer import saved
from dashboard.composer.models import SavedQuery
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


def test_queries_are_their_owners_alone(compose, admin):
    compose("cpus=1").submit(save="", query_name="members-own")
    query, page = SavedQuery.objects.get(), compose("", admin)
    assert "members-own" not in page.html
    assert page.client.get(query.get_absolute_url()).status_code == 404
    assert {page.submit(**{button: query.pk}).response.status_code for button in ("overwrite", "delete")} == {404}
    assert SavedQuery.objects.get().request == {"resources": {"cpus": 1}}
