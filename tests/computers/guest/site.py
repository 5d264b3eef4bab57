"""Reaching a site that was deployed for an HTTPS proxy, as that proxy would."""

import contextlib

import httpx

from tests.computers.team import Machines, slowly
from tests.rigs.installation import api_client

PUBLIC_URL = "https://nodeyard.example.org"
HEADERS = {"Host": "nodeyard.example.org", "X-Forwarded-Proto": "https"}


def await_health(port):
    def is_healthy():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/healthz", headers=HEADERS, trust_env=False).is_success

    slowly(is_healthy, "the site is up")


def behind_the_proxy(port, token):
    (api := api_client(port, token)).headers.update(HEADERS)
    return Machines(api)
