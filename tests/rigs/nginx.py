"""Nodeyard behind deploy/nginx.conf, on the real nginx."""

import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.utils.module_loading import import_string

from dashboard.base.handler import PooledHandler
from dashboard.body_limit import with_body_limit
from dashboard.https import https_settings
from tests.programs import need
from tests.rigs.daemon import Daemon
from tests.rigs.ports import free_port

ROOT = Path(__file__).parents[2]
NAME = "nodeyard.example.org"  # only ever a header: every connection goes to loopback
APPS_DOMAIN = "apps.example.org"


class Nginx(Daemon):
    def configure(self, folder, site, also_at=None):
        """The shipped file, with only its ports and the certificate's folder changed."""
        self.plain_port = free_port()
        listening = ["127.0.0.1", *([also_at] if also_at else [])]
        addresses = ",".join(f"IP:{address}" for address in listening)
        certificate = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={NAME}"
        files = (
            f"-addext subjectAltName=DNS:{NAME},DNS:*.{APPS_DOMAIN},{addresses} -keyout privkey.pem -out fullchain.pem"
        )
        subprocess.run(
            [need("openssl"), *f"{certificate} {files}".split()], cwd=folder, check=True, capture_output=True
        )
        self.trust = ssl.create_default_context(cafile=folder / "fullchain.pem")
        recipe = (ROOT / "deploy/nginx.conf").read_text()
        for old, new in {
            "server 127.0.0.1:8000": f"server {urlsplit(site).netloc}",
            "listen 80": f"listen 127.0.0.1:{self.plain_port}",
            "listen 443 ssl;": "".join(f"listen {address}:{self.port} ssl;" for address in listening),
            "/etc/ssl/nodeyard/apps-": f"{folder}/",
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
    protocols = import_string("dashboard.asgi.dashboard").application_mapping
    monkeypatch.setitem(protocols, "http", with_body_limit(PooledHandler()))
    nginx.configure(tmp_path, request.getfixturevalue("site"))
    settings.SITE_URL, settings.APPS_DOMAIN = nginx.origin, APPS_DOMAIN
    with nginx:
        yield nginx
