"""Nodeyard behind deploy/nginx.conf, on the real nginx."""

import json
import os
import re
import socket
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from django.core.handlers.asgi import ASGIHandler
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from dashboard import asgi
from dashboard.accounts.tokens import make_token
from dashboard.body_limit import with_body_limit
from dashboard.https import HSTS_SECONDS, https_settings
from tests.programs import need
from tests.rigs.daemon import Daemon
from tests.rigs.ports import free_port

ROOT = Path(__file__).parents[2]
NAME = "nodeyard.example.org"  # only ever a header: every connection goes to loopback


class Nginx(Daemon):
    def configure(self, folder, site):
        """The shipped file, with only its ports and the certificate's folder changed."""
        self.plain_port = free_port()
        certificate = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={NAME}"
        files = f"-addext subjectAltName=DNS:{NAME},IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
        subprocess.run(
            [need("openssl"), *f"{certificate} {files}".split()], cwd=folder, check=True, capture_output=True
        )
        self.trust = ssl.create_default_context(cafile=folder / "fullchain.pem")
        recipe = (ROOT / "deploy/nginx.conf").read_text()
        for old, new in {
            "server 127.0.0.1:8000": f"server {urlsplit(site).netloc}",
            "listen 80": f"listen 127.0.0.1:{self.plain_port}",
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "/etc/ssl/nodeyard": str(folder),
        }.items():
            assert old in recipe
            recipe = recipe.replace(old, new)
        own = "".join(f"{it}_temp_path {folder}/{it};" for it in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        main = (
            f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {own} {recipe} }}"
        )
        (folder / "nginx.conf").write_text(main)
        self.command = [need("nginx"), "-e", str(folder / "errors"), "-c", str(folder / "nginx.conf")]


@pytest.fixture
def proxy(request, settings, monkeypatch, tmp_path, transactional_db):
    nginx = Nginx()
    nginx.origin = f"https://{NAME}:{nginx.port}"
    hosts = {"ALLOWED_HOSTS": [*settings.ALLOWED_HOSTS, NAME], "CSRF_TRUSTED_ORIGINS": [nginx.origin]}
    for name, value in (https_settings(nginx.origin) | hosts).items():
        setattr(settings, name, value)
    # Middleware reads its settings once.
    monkeypatch.setitem(asgi.application.application_mapping, "http", with_body_limit(ASGIHandler()))
    nginx.configure(tmp_path, request.getfixturevalue("site"))
    with nginx:
        yield nginx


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
        "nodeyard_session",
        "nodeyard_csrf",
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
            additional_headers={"Cookie": f"nodeyard_session={browser_behind.cookies['nodeyard_session']}"},
        )

    with open_socket(proxy.origin) as live:
        live.send(json.dumps([{"name": "my-machines", "query": "", "token": "t", "digest": ""}]))
        assert "You have no machines" in live.recv(timeout=60)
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
