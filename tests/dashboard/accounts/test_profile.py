import re

import pytest

from dashboard.accounts.models import User
from dashboard.accounts.sign_in_links import make_link
from dashboard.accounts.tokens import make_token
from scheduler_core.model.ssh_keys import fingerprint, generate_key
from tests.connections import before_the_next_transaction

PROFILE = "/accounts/profile/"
NEW_PASSWORD = {"new_password1": "correct horse", "new_password2": "correct horse"}
PRIVATE_KEY, PUBLIC_KEY = generate_key()


def set_password(client, user, **fields):
    client.post(f"{PROFILE}password/", NEW_PASSWORD | fields)
    user.refresh_from_db()
    return user.check_password("correct horse")


@pytest.fixture
def with_password(member):
    member.set_password("old password")
    member.save()
    return member


def test_a_first_password_keeps_the_session_and_ends_unused_links(client, client_as, member):
    link, browser = make_link(member), client_as(member)
    assert set_password(browser, member)
    assert browser.get(PROFILE).status_code == 200
    assert client.get(link).url == "/accounts/login/"


def test_changing_a_password_needs_the_old_one(client_as, with_password):
    browser = client_as(with_password)
    assert not set_password(browser, with_password, old_password="wrong")
    assert set_password(browser, with_password, old_password="old password")


def test_a_link_lets_a_forgotten_password_be_replaced(client, with_password):
    client.get(make_link(with_password))
    assert set_password(client, with_password)
    assert "Old password" in client.get(PROFILE).text


def test_a_pasted_key_is_saved_once_and_named_by_its_comment(client_as, member):
    browser = client_as(member)
    page = browser.post(f"{PROFILE}keys/", {"public_key": f"  {PUBLIC_KEY} <b>laptop\r\n"}, follow=True).text
    assert fingerprint(PUBLIC_KEY) in page
    assert "<b>laptop" not in page
    assert "already saved" in browser.post(f"{PROFILE}keys/", {"public_key": PUBLIC_KEY}).text
    assert list(member.ssh_keys.values_list("name", "public_key")) == [("<b>laptop", PUBLIC_KEY)]


def test_a_damaged_key_is_explained_and_kept_in_the_form(client_as, member):
    page = client_as(member).post(f"{PROFILE}keys/", {"public_key": PUBLIC_KEY[:40]}).text
    assert "damaged or cut short" in page
    assert PUBLIC_KEY[:40] in page


def test_a_private_key_is_refused_and_not_sent_back(client_as, member):
    page = client_as(member).post(f"{PROFILE}keys/", {"public_key": PRIVATE_KEY}).text
    assert "This is a private key" in page
    assert PRIVATE_KEY.splitlines()[2] not in page
    assert not member.ssh_keys.exists()


def test_a_token_is_shown_once_and_works_until_revoked(client, client_as, member):
    browser = client_as(member)
    reply = browser.post(f"{PROFILE}tokens/", {"name": "ci"})
    token = re.search(r"nodeyard_[0-9a-f]{48}", reply.text)[0]
    headers = {"Authorization": f"Bearer {token}"}
    assert "no-store" in reply["Cache-Control"]
    assert token not in browser.get(PROFILE).text
    assert client.get("/api/v1/me", headers=headers).status_code == 200
    browser.post(f"{PROFILE}tokens/{member.api_tokens.get().pk}/revoke/")
    assert client.get("/api/v1/me", headers=headers).status_code == 401


def test_only_a_post_by_their_owner_removes_keys_and_tokens(client_as, member, viewer):
    make_token(member, "ci")
    key = member.ssh_keys.create(name="laptop", public_key=PUBLIC_KEY)
    paths = [f"{PROFILE}keys/{key.pk}/remove/", f"{PROFILE}tokens/{member.api_tokens.get().pk}/revoke/"]
    for send, left in [(client_as(viewer).post, 1), (client_as(member).get, 1), (client_as(member).post, 0)]:
        for path in paths:
            send(path)
        assert (member.ssh_keys.count(), member.api_tokens.count()) == (left, left)


def test_an_address_is_saved_kept_through_a_mistake_and_cleared(client_as, member):
    def save(typed):
        reply = client_as(member).post(f"{PROFILE}email/", {"email": typed})
        member.refresh_from_db()
        return reply

    save(" member@example.org ")
    assert member.email == "member@example.org"
    assert "Enter a valid email address" in save("member@example.org\nBcc: ci@example.org").text
    assert member.email == "member@example.org"
    save("")
    assert member.email == ""


def test_the_profile_says_whether_mail_is_set_up(client_as, member, settings):
    assert "No mail server is set up" in client_as(member).get(PROFILE).text
    settings.EMAIL_HOST = "127.0.0.1"
    assert "A mail server is set up" in client_as(member).get(PROFILE).text


def test_a_password_change_does_not_undo_what_an_admin_did_meanwhile(client_as, member):
    browser, typed = client_as(member), dict.fromkeys(("new_password1", "new_password2"), "a long new password")
    with before_the_next_transaction(lambda: User.objects.update(is_active=False, role="viewer")):
        browser.post("/accounts/profile/password/", typed)
    member.refresh_from_db()
    assert (member.is_active, member.role, member.has_usable_password()) == (False, "viewer", True)


def test_the_profile_says_how_to_get_the_client_from_this_server(client_as, client, member, settings):
    settings.SITE_URL = "https://yard.example.org"
    page = client_as(member).get("/accounts/profile/").text
    assert 'id="client"' in page
    assert "nyard login https://yard.example.org<" in page
    path = page.partition("pipx install --force https://yard.example.org")[2].partition("<")[0]
    assert path.endswith(".whl")
    assert client.get(path).content.startswith(b"PK")
