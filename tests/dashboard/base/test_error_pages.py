from django.template.loader import render_to_string
from django.test import Client


def test_a_missing_page_keeps_the_navigation(client_as, member):
    reply = client_as(member).get("/no-such-page/")
    assert reply.status_code == 404
    assert "Page not found" in reply.text
    assert 'href="/nodes/"' in reply.text


def test_a_form_without_its_csrf_token_says_what_to_do(db):
    reply = Client(enforce_csrf_checks=True).post("/accounts/login/")
    assert reply.status_code == 403
    assert "Reload the page" in reply.text


def test_an_unknown_host_names_the_setting(client):
    reply = client.get("/", headers={"Host": "yard.example"})
    assert reply.status_code == 400
    assert "NODEYARD_URL" in reply.text


def test_the_fault_page_needs_neither_a_request_nor_the_database():
    assert "hit a fault" in render_to_string("500.html")


def test_a_refused_page_is_headed_by_the_kind_of_refusal(client_as, admin, member):
    assert "<h1>Not allowed</h1>" in client_as(member).get("/people/").text
    assert "<h1>Not found</h1>" in client_as(admin).get("/projects/gone/settings/").text
