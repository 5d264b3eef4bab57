"""The guards that only a running server has: the socket's, the limit on a body, and keeping requests apart."""

import json
from contextvars import ContextVar
from socket import create_connection

import httpx
import pytest
from django.core.signals import request_started
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.guards.who_may import FRAGMENTS, USERS
from tests.guards.world import World
from tests.rigs.installation import update_in


def open_socket(site, client):
    cookies = "; ".join(f"{name}={cookie.value}" for name, cookie in client.cookies.items())
    return connect(
        f"{site.replace('http', 'ws')}/live", origin=site, additional_headers={"Cookie": cookies}, proxy=None
    )


def test_each_fragment_is_drawn_only_for_those_who_may_and_shows_nothing_private(site):
    world = World()
    with pytest.raises(InvalidStatus, match="403"), open_socket(site, world.browser("nobody")):
        pass
    wanted = [
        {"name": name, "query": query.format_map(world.ids), "token": "t", "digest": ""}
        for name, (query, _) in FRAGMENTS.items()
    ]
    for person in sorted(USERS):
        drawn = {}
        with open_socket(site, world.browser(person)) as socket:
            for start in range(0, len(wanted), 20):
                socket.send(json.dumps(batch := wanted[start : start + 20]))
                while any(one["name"] not in drawn for one in batch):
                    message = update_in(socket.recv(timeout=60))
                    drawn[message["name"]] = message["html"]
        refused = {name for name, html in drawn.items() if html.startswith('<p class="notice is-warn" role="status">')}
        assert refused == {name for name, (_, allowed) in FRAGMENTS.items() if person not in allowed}
        assert world.secrets_in("".join(drawn.values()), person) == []
        assert (world.key_line in drawn["machine-connect"]) == (person == "owner")


def test_only_an_admin_may_send_a_large_upload(site, client_as, admin, member):
    def upload(cookies):
        content = b" " * 3 * 2**20
        return httpx.post(f"{site}/sources/import/", content=content, headers=cookies, trust_env=False, timeout=60)

    def cookie(user):
        return {"Cookie": f"nodeyard_session={client_as(user).session.session_key}"}

    for reply in (upload({}), upload(cookie(member))):
        assert (reply.status_code, "sign in as an admin" in reply.text) == (413, True)
    assert upload(cookie(admin)).status_code == 403  # it got as far as the CSRF check


def test_a_request_inherits_nothing_from_the_one_before_it_on_its_connection(site):
    """A proxy sends different people's requests down one."""
    earlier, found = ContextVar("earlier", default=None), []

    def note(scope, **signal):
        found.append(earlier.get())
        earlier.set(scope["path"])

    request_started.connect(note)  # weakly, so for this test only
    get = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    with create_connection(("127.0.0.1", httpx.URL(site).port), timeout=60) as connection:
        connection.sendall(get + b"\r\n" + get + b"Connection: close\r\n\r\n")
        while connection.recv(2**16):
            pass
    assert found == [None, None]
