"""Nodeyard behind deploy/nginx.conf, on the real nginx."""

import json
import os
import re
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from dashboard.accounts.tokens import make_token
from dashboard.https import HSTS_SECONDS, https_settings
from tests.rigs.installation import update_in
from tests.rigs.nginx import NAME, ROOT

SESSION = "__Host-nodeyard_session"


@pytest.fixture
def browser_behind(proxy):
    headers = {"Host": urlsplit(proxy.origin).netloc, "Origin": proxy.origin}
    options = {"verify": proxy.trust, "headers": headers, "trust_env": False, "timeout": 60}
    with httpx.Client(base_url=f"https://127.0.0.1:{proxy.port}", **options) as client:
        yield client


def token_on(browser, path):
    return {"csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)"', browser.get(path).text)[1]}


def sign_in(browser, user):
    user.set_password("a long test password")
    user.save()
    form = {"username": user.username, "password": "a long test password"}
    return browser.post("/accounts/login/", data=form | token_on(browser, "/accounts/login/"))


def test_the_deployment_check_is_clean_behind_https(tmp_path):
    env = os.environ | {"NODEYARD_URL": f"https://{NAME}", "NODEYARD_DATA_DIR": str(tmp_path)}
    command = [sys.executable, "manage.py", "check", "--deploy", "--settings=dashboard.settings"]
    said = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=120)
    assert (said.stdout.strip(), said.stderr) == ("System check identified no issues (3 silenced).", "")


def test_plain_http_and_localhost_get_no_hsts():
    assert https_settings("") == https_settings(f"http://{NAME}") == {}
    assert https_settings("https://localhost:8443")["SECURE_HSTS_SECONDS"] == 0


def test_signing_in_and_a_form_work_through_the_proxy(browser_behind, member):
    reply = sign_in(browser_behind, member)
    assert (reply.status_code, reply.headers["Location"]) == (302, "/")
    assert reply.headers["Strict-Transport-Security"] == f"max-age={HSTS_SECONDS}"
    assert {cookie.name for cookie in browser_behind.cookies.jar if cookie.secure} >= {
        "__Host-nodeyard_session",
        "__Host-nodeyard_csrf",
    }

    path, form = "/accounts/profile/email/", {"email": "member@example.org"}
    assert browser_behind.post(path, data=form).status_code == 403
    form |= token_on(browser_behind, "/accounts/profile/")
    assert browser_behind.post(path, data=form, headers={"Origin": f"https://{NAME}:1"}).status_code == 403
    assert browser_behind.post(path, data=form).status_code == 302
    member.refresh_from_db()
    assert member.email == "member@example.org"


def test_the_socket_works_through_the_proxy_from_our_origin_alone(proxy, browser_behind, member):
    sign_in(browser_behind, member)

    def open_socket(origin):
        return connect(
            f"wss://{NAME}:{proxy.port}/live",
            sock=socket.create_connection(("127.0.0.1", proxy.port)),
            ssl=proxy.trust,
            origin=origin,
            additional_headers={"Cookie": f"{SESSION}={browser_behind.cookies[SESSION]}"},
        )

    with open_socket(proxy.origin) as live:
        live.send(json.dumps([{"name": "my-machines", "query": "", "token": "t", "digest": ""}]))
        assert "You have no machines" in update_in(live.recv(timeout=60))["html"]
    for origin in ("https://elsewhere.example", f"https://{NAME}:1", f"http://{NAME}"):
        with pytest.raises(InvalidStatus, match="403"), open_socket(origin):
            pass


def test_the_proxy_redirects_plain_http_and_passes_on_our_refusals(proxy, browser_behind):
    plain = httpx.get(f"http://127.0.0.1:{proxy.plain_port}/nodes/?q=a", trust_env=False)
    assert (plain.status_code, plain.headers["Location"]) == (301, f"https://{NAME}/nodes/?q=a")
    assert browser_behind.get("/accounts/login/", headers={"Host": "elsewhere.example"}).status_code == 400
    large = browser_behind.post("/api/v1/schedule", content=b" " * 3 * 2**20)
    assert (large.status_code, large.json()["detail"]) == (413, "That is larger than the limit of 2.5 MiB.")


def test_scripts_on_loopback_and_proxies_that_name_no_https_are_not_redirected(proxy, request, member):
    site = request.getfixturevalue("site")
    token = {"Authorization": f"Bearer {make_token(member, 'script')}"}
    for headers in ({}, {"Host": NAME}, {"Host": NAME, "X-Forwarded-Proto": "http"}):
        with httpx.Client(base_url=site, headers=headers | token, trust_env=False, timeout=60) as direct:
            assert direct.get("/api/v1/me").status_code == 200
            assert direct.get("/accounts/login/").status_code == 200
            assert direct.get("/healthz").status_code == 503  # as no background work runs here
