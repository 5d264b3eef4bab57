"""Walks every route and live fragment as each kind of person, so that a new one cannot be left open by accident."""

import pytest
from django.urls import URLResolver, get_resolver, resolve

from dashboard.live import registry
from tests.guards.walking import send
from tests.guards.who_may import ANYONE, FRAGMENTS, ROUTES, USERS
from tests.guards.world import PEOPLE

pytestmark = pytest.mark.slow

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# These act on the caller's own things alone, whichever id the path has.
OWN_THINGS = ("/notifications/{notification}/dismiss", "/accounts/profile/keys/{", "/accounts/profile/tokens/{")


def routes(patterns, prefix=""):
    for entry in patterns:
        route = prefix + str(entry.pattern).removeprefix("^")
        yield from routes(entry.url_patterns, route) if isinstance(entry, URLResolver) else [route]


def test_the_table_has_every_route_and_fragment(world):
    listed = {resolve(route.format_map(world.ids)).route for route in ROUTES}
    assert listed == set(routes(get_resolver().url_patterns))
    assert FRAGMENTS.keys() == registry.FRAGMENTS.keys()


def faults_of(route, method, person, reply, writes):
    rules, status = ROUTES[route], reply.status_code
    allowed = rules.get(method, rules.get("*"))
    sent_to = reply.get("Location", "")
    is_refused = status in (401, 403) or "/login/?next=" in sent_to or (route, sent_to) == ("/admin/logout/", "/admin/")
    if allowed is None:
        if not (is_refused or status == 405):
            yield "takes a method that the table lacks"
    elif person not in allowed:
        if not (is_refused or (status == 404 and allowed == {"owner"})):
            yield "is let in"
    elif is_refused and not route.startswith("/admin/"):  # which has further rules for admins themselves
        yield "is refused"
    elif route.startswith("/api/") and allowed != ANYONE and status in (404, 405, 422):
        yield "does not reach its object"
    if writes and (
        person not in rules.get(method, ()) or (route.startswith(OWN_THINGS) and person in USERS - {"owner", "admin"})
    ):
        yield f"writes: {writes[0][:60]}"


@pytest.mark.parametrize("person", PEOPLE)
def test_each_route_takes_only_those_who_may_and_shows_nothing_private(world, person):
    client, faults = world.browser(person), []
    for route in ROUTES:
        for method in METHODS:
            if person == "admin" and (route == "/demo/" or (route.startswith("/admin/") and method != "GET")):
                continue  # slow, and tested where they are built
            reply, writes = send(world, client, method, route)
            shown = world.secrets_in(reply.words.replace(route, ""), person)
            found = [*faults_of(route, method, person, reply, writes), *shown]
            faults += [f"{method} {route} ({reply.status_code}): {fault}" for fault in found]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("person", "route", "word"),
    [
        ("owner", "/machines/{machine}/", "secret-log"),
        ("owner", "/compose/saved/{query}/{query_signature}/", "secret-script"),
        ("owner", "/notifications/", "secret-notice"),
        ("owner", "/accounts/profile/", "secret-key-name"),
        ("admin", "/sources/", "secret-orphan"),
        ("admin", "/api/v1/templates", "secret-template-script"),
    ],
)
def test_the_private_words_are_there_for_those_who_may_see_them(world, person, route, word):
    assert word in send(world, world.browser(person), "GET", route)[0].words


def test_a_templates_script_stays_hidden_in_the_composer_and_in_downloads(world):
    client = world.browser("other")
    for route in (
        "/compose/?template=big",
        *(f"/compose/export/templates/big/?download={it}" for it in ("json", "pulumi")),
    ):
        reply, _ = send(world, client, "GET", route)
        assert (reply.status_code, world.secrets_in(reply.words, "other")) == (200, [])


def test_no_page_takes_a_post_without_its_csrf_token(world):
    client = world.browser("admin", enforce_csrf_checks=True)
    client.get("/accounts/profile/")  # for the cookie
    for route in ROUTES:
        if not route.startswith("/api/"):
            reply, writes = send(world, client, "POST", route)
            assert (reply.status_code, [it.name for it in reply.templates][:1], writes) == (
                403,
                ["403_csrf.html"],
                [],
            ), route


def test_the_api_takes_no_session_in_place_of_a_token(world, client):
    client.force_login(world.users["admin"])
    for route, rules in ROUTES.items():
        is_call = route.startswith("/api/") and not route.endswith(("/docs", "/openapi.json"))
        for method in rules.keys() - {"*"} if is_call else ():
            assert send(world, client, method, route)[0].status_code == 401, route


def test_no_route_answers_to_an_unknown_host(world):
    client = world.browser("admin")
    for route in ROUTES:
        assert send(world, client, "GET", route, headers={"Host": "elsewhere.example"})[0].status_code == 400, route


def test_every_call_of_the_api_refuses_an_unknown_parameter_and_changes_nothing(world):
    clients = {person: world.browser(person) for person in ("owner", "admin")}
    for route, rules in ROUTES.items():
        is_call = route.startswith("/api/") and not route.endswith(("/docs", "/openapi.json"))
        for method in rules.keys() - {"*"} if is_call else ():
            client = clients["admin" if "admin" in rules[method] else "owner"]
            reply, writes = send(world, client, method, route, query_params={"ownr": "me"})
            assert (reply.status_code, reply.json()["fields"], writes) == (422, ["ownr"], []), (method, route)
