import re

import pytest

from dashboard.accounts.first_users import ensure_user
from dashboard.accounts.models import User

USERS = "/admin/accounts/user/"


def test_the_admins_sign_in_page_is_ours(client, db):
    assert client.get(USERS, follow=True).redirect_chain[-1][0] == f"/accounts/login/?next={USERS}"


def test_a_member_is_told_that_the_admin_is_for_admins(client_as, member):
    reply = client_as(member).get(USERS, follow=True)
    assert reply.status_code == 403
    assert "Only admins" in reply.text


def test_an_admin_adds_a_user_and_makes_them_a_link(client, client_as, admin):
    browser = client_as(admin)
    browser.post(f"{USERS}add/", {"username": "vision-1", "role": "viewer", "usable_password": "false"})
    user = User.objects.get(username="vision-1", role="viewer", projects__name="default")
    page = browser.post(USERS, {"action": "make_sign_in_links", "_selected_action": user.pk}, follow=True).text
    client.get(re.search(r"/accounts/link/\w+", page)[0])
    assert "vision-1" in client.get("/accounts/profile/").text


@pytest.mark.parametrize("fields", [{"role": "member", "is_active": "on"}, {"role": "admin"}])
def test_an_admin_is_demoted_or_disabled_only_while_another_remains(client_as, admin, fields):
    browser, path, form = client_as(admin), f"{USERS}{admin.pk}/change/", {"username": "admin"} | fields
    assert "admin is the only admin" in browser.post(path, form).text
    other = ensure_user("ops", "admin")
    browser.post(path, form)
    assert User.objects.get(is_staff=True, is_active=True) == other


def test_the_last_admin_cannot_be_deleted(client_as, admin):
    browser, other = client_as(admin), ensure_user("ops", "admin")
    browser.post(USERS, {"action": "delete_selected", "_selected_action": [admin.pk, other.pk], "post": "yes"})
    assert User.objects.count() == 2
    assert browser.post(f"{USERS}{other.pk}/delete/", {"post": "yes"}).status_code == 302
    assert browser.post(f"{USERS}{admin.pk}/delete/", {"post": "yes"}).status_code == 403
    assert User.objects.get() == admin
