import re

import pytest

from dashboard.accounts.models import ApiToken
from dashboard.accounts.tokens import make_token


def test_a_token_acts_as_its_user(api_as, viewer):
    assert api_as(viewer).get("/me").json() == {"username": "viewer", "role": "viewer"}


def test_a_token_is_not_stored(member):
    secret = make_token(member, "ci").removeprefix("nodeyard_")
    assert secret not in str(ApiToken.objects.values().get())


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Bearer é", "Basic YTpi"])
def test_anything_but_a_valid_token_is_401(client, db, header):
    reply = client.get("/api/v1/me", headers={"Authorization": header})
    assert (reply.status_code, reply.json()["code"], reply["WWW-Authenticate"]) == (401, "unauthorized", "Bearer")


def test_a_disabled_users_token_is_refused(api_as, member):
    api = api_as(member)
    member.is_active = False
    member.save()
    assert api.get("/me").status_code == 401


def test_every_route_needs_a_token_even_with_a_session(api_as, client_as, admin):
    paths = api_as(admin).get("/openapi.json").json()["paths"]
    browser = client_as(admin)
    assert "/api/v1/me" in paths
    for path, methods in paths.items():
        # Either value fits the path's converter, if it has one.
        addresses = [re.sub(r"{\w+}", value, path) for value in ("1", "00000000-0000-0000-0000-000000000001")]
        for method in methods:
            statuses = {browser.generic(method.upper(), address).status_code for address in addresses}
            assert statuses - {404} == {401}, (method, path)


def test_the_description_is_for_users_only(client, client_as, viewer):
    assert client.get("/api/v1/openapi.json").status_code == 401
    assert client_as(viewer).get("/api/v1/openapi.json").json()["info"]["title"] == "Nodeyard"
