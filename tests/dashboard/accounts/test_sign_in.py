from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from dashboard.accounts.models import SignInLink
from dashboard.accounts.sign_in_links import make_link

PROFILE = "/accounts/profile/"


def is_signed_in(client):
    return client.get(PROFILE).status_code == 200


def test_a_page_sends_a_stranger_to_sign_in(client, db):
    assert client.get(PROFILE).url == f"/accounts/login/?next={PROFILE}"


@pytest.mark.parametrize("typed", ["member", " Member "])
def test_a_password_signs_in_however_the_name_is_typed(client, member, typed):
    member.set_password("correct horse")
    member.save()
    reply = client.post("/accounts/login/", {"username": typed, "password": "correct horse", "next": PROFILE})
    assert reply.url == PROFILE
    assert is_signed_in(client)


@pytest.mark.parametrize("password", ["", "admin", "!"])
def test_there_is_no_default_password(client, admin, password):
    client.post("/accounts/login/", {"username": "admin", "password": password})
    assert not is_signed_in(client)


def test_a_link_signs_in_once_and_then_explains_itself(client, member):
    link = make_link(member)
    assert client.get(link).url == "/"
    assert is_signed_in(client)
    client.post("/accounts/logout/")
    assert "each works once" in client.get(link, follow=True).text
    assert not is_signed_in(client)


def test_a_link_expires(client, member):
    link = make_link(member)
    with time_machine.travel(timezone.now() + timedelta(hours=24, seconds=1)):
        client.get(link)
        assert not is_signed_in(client)


def test_a_head_request_does_not_use_a_link_up(client, member):
    link = make_link(member)
    client.head(link)
    assert client.get(link).url == "/"


def test_a_link_is_not_stored(member):
    secret = make_link(member).rsplit("/", 1)[1]
    assert secret not in str(SignInLink.objects.values().get())


def test_a_disabled_users_link_is_refused(client, member):
    link = make_link(member)
    member.is_active = False
    member.save()
    assert client.get(link).url == "/accounts/login/"


def test_a_fragment_asked_for_after_signing_out_reloads_the_page(client, db):
    assert client.get(PROFILE, headers={"HX-Request": "true"}, follow=True)["HX-Refresh"] == "true"
