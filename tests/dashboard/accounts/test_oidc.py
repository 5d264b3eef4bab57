import re
import sys

import httpx
import pytest
from environ import Env

from dashboard.accounts.settings import access_settings, oidc_provider
from tests.rigs.oidc import site_with_oidc

pytestmark = pytest.mark.slow


class Browser(httpx.Client):
    def __init__(self, site):
        super().__init__(base_url=site.url, follow_redirects=True, timeout=60)
        self.get("/accounts/login/")

    def send_form(self, path, **fields):
        return self.post(path, data=fields | {"csrfmiddlewaretoken": self.cookies["nodeyard_csrf"]})

    def authorize(self, subject, next="", **form):
        """The address that the provider sends this browser back to."""
        self.asked = self.send_form("/accounts/oidc/", next=next).headers["Refresh"].partition("url=")[2]
        return httpx.post(self.asked, data={"sub": subject} | form, timeout=60).headers["Location"]

    def through_provider(self, subject, **options):
        return self.get(self.authorize(subject, **options))

    @property
    def username(self):
        found = re.search(r'<span class="grow"><b>(.*?)</b>', self.get("/accounts/profile/").text)
        return found and found[1]


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    with site_with_oidc(tmp_path_factory.mktemp("oidc")) as site:
        site.admin = Browser(site)
        site.admin.get(site.admin_link)
        yield site


@pytest.fixture
def invite(yard):
    def invite(name):
        link = re.search(r"/accounts/welcome/\w+", yard.admin.send_form("/people/", username=name, role="member").text)
        browser = Browser(yard)
        browser.send_form(link[0])
        return browser

    return invite


@pytest.fixture
def variables(monkeypatch):
    def set_to(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"NODEYARD_{name}", value)
        oidc_provider.cache_clear()

    yield set_to
    oidc_provider.cache_clear()


@pytest.mark.parametrize(("wanted", "reached"), [("/nodes/", "/nodes/"), ("//192.0.2.1/", "/")])
def test_an_invited_user_connects_once_and_then_signs_in(yard, invite, wanted, reached):
    name, browser = f"vision-{len(reached)}", Browser(yard)
    assert "Connected" in invite(name).through_provider(f"id-of-{name}").text
    browser.follow_redirects = False
    assert browser.through_provider(f"id-of-{name}", next=wanted).headers["Location"] == reached
    assert browser.username == name
    assert "code_challenge_method=S256" in browser.asked
    assert "With OIDC" in yard.admin.get("/audit/", params={"user": name}).text


@pytest.mark.parametrize("is_verified", [True, False])
def test_a_matching_name_or_address_opens_no_account_and_makes_none(yard, is_verified):
    yard.admin.send_form("/accounts/profile/email/", email="admin@example.org")
    yard.provider.add_user("admin", email="admin@example.org", email_verified=is_verified, preferred_username="admin")
    people, browser = yard.admin.get("/people/").text.count("data-row"), Browser(yard)
    assert "No user here is connected to admin@example.org" in browser.through_provider("admin").text
    assert browser.username is None
    assert yard.admin.get("/people/").text.count("data-row") == people


def test_one_account_at_the_provider_serves_one_user_until_it_is_disconnected(yard, invite):
    first, second = invite("first"), invite("second")
    first.through_provider("shared")
    assert "connected to another user" in second.through_provider("shared").text
    assert second.username == "second"
    first.send_form("/accounts/profile/disconnect/")
    assert "No user here" in Browser(yard).through_provider("shared").text


def test_a_disabled_user_stays_out(yard, invite):
    invite("leaver").through_provider("leaver")
    yard.admin.send_form(re.search(r"/people/\d+/disable/", yard.admin.get("/people/?q=leaver").text)[0])
    assert "leaver is disabled" in (browser := Browser(yard)).through_provider("leaver").text
    assert browser.username is None


def test_an_answer_meant_for_another_browser_or_a_refusal_connects_nothing(yard, invite):
    own = invite("careful")
    assert "began in another browser" in own.get(Browser(yard).authorize("other")).text
    assert 'class="notice is-warn" role' in own.through_provider("careful", action="deny").text
    assert "Disconnect" not in own.get("/accounts/profile/").text


def test_a_provider_that_is_down_gives_a_message_at_either_step(yard):
    answer = (browser := Browser(yard)).authorize("anyone")
    yard.provider.stop()
    try:
        assert "could not be used" in browser.get(answer).text
        assert "could not be used" in browser.send_form("/accounts/oidc/").text
    finally:
        yard.provider.start()


def test_none_of_allauths_own_pages_exists(yard):
    paths = ("/accounts/signup/", "/admin/socialaccount/socialapp/", "/admin/account/emailaddress/")
    assert {yard.admin.get(path).status_code for path in paths} == {404}


def test_without_a_provider_nothing_is_added_or_imported(client, db):
    assert "Continue with" not in client.get("/accounts/login/").text
    assert access_settings(Env(), {}) == {}
    assert "dashboard.accounts.oidc" not in sys.modules


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"OIDC_ISSUER": "https://id.example.org"}, "needs both"),
        ({"OIDC_CLIENT_SECRET": "hush"}, "needs both"),
        ({"OIDC_ISSUER": "http://id.example.org", "OIDC_CLIENT_ID": "a"}, "https://"),
    ],
)
def test_half_a_setting_or_plain_http_is_refused(variables, values, words):
    variables(**values)
    with pytest.raises(SystemExit, match=words):
        oidc_provider()


def test_behind_https_the_provider_is_told_to_answer_there(variables):
    pytest.importorskip("allauth")
    issuer, env = "https://id.example.org/realm", Env()
    env.prefix = "NODEYARD_"
    variables(OIDC_ISSUER=f" {issuer}/.well-known/openid-configuration", OIDC_CLIENT_ID="a", URL="https://example.org")
    added = access_settings(env, {"INSTALLED_APPS": [], "MIDDLEWARE": ["innermost"]})
    assert (oidc_provider().issuer, added["ACCOUNT_DEFAULT_HTTP_PROTOCOL"]) == (issuer, "https")


def test_a_proxy_on_this_computer_names_the_client(yard):
    with httpx.Client(headers={"X-Forwarded-For": "198.51.100.9, 192.0.2.7"}, timeout=60) as proxied:
        link = re.search(r"http\S+/welcome/\w+", yard.admin.send_form("/people/", username="far", role="viewer").text)
        proxied.get(link[0].replace("/welcome/", "/link/"))
    assert "192.0.2.7" in yard.admin.get("/audit/", params={"user": "far"}).text
