import json
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from dashboard.live.consumer import (
    BAD_MESSAGE,
    MAX_FRAGMENTS,
    MAX_MESSAGE_CHARACTERS,
    SIGNED_OUT,
    TOO_LARGE,
    TOO_MANY,
)
from dashboard.live.topics import publish
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.models import Log
from tests.fixtures import host
from tests.rigs.installation import update_in


@pytest.fixture
def open_socket(site, settings):
    def open_socket(client, origin=site):
        cookie = f"{settings.SESSION_COOKIE_NAME}={client.session.session_key}" if client else ""
        return connect(
            f"{site.replace('http', 'ws')}/live", origin=origin, additional_headers={"Cookie": cookie}, proxy=None
        )

    return open_socket


def subscribe(socket, name, query=""):
    socket.send(json.dumps([{"name": name, "query": query, "token": "t", "digest": ""}]))


def html_from(socket):
    return update_in(socket.recv(timeout=30))["html"]


def test_a_socket_needs_a_session(open_socket):
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(None)


@pytest.mark.parametrize("origin", [None, "null", "https://elsewhere.example", "http://127.0.0.1:1"])
def test_a_socket_from_another_origin_is_refused(open_socket, client_as, admin, origin):
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(client_as(admin), origin)


def test_a_snapshot_comes_first_and_then_each_change(open_socket, client_as, member, load):
    load("lab", host("n0"))
    with open_socket(client_as(member)) as socket:
        subscribe(socket, "my-machines", f"user={member.pk}")
        assert "You have no machines" in html_from(socket)
        launch(member, LaunchRequest({"machine": {"name": "pushed"}}))
        while "Running" not in (html := html_from(socket)):
            pass
        assert "pushed" in html


def test_a_fragment_checks_rights_as_a_view_does(open_socket, client_as, admin, member, load):
    load("lab", host("n0"))
    [machine] = launch(admin, LaunchRequest({}))
    Log.objects.create(machine=machine, problem="private words")
    with open_socket(client_as(member)) as socket:
        subscribe(socket, "machine-log", f"id={machine.id}")
        html = html_from(socket)
    assert "Only admins and the owner" in html
    assert "private words" not in html


def test_signing_out_closes_the_socket(open_socket, client_as, member):
    client = client_as(member)
    with open_socket(client) as socket:
        subscribe(socket, "my-machines", f"user={member.pk}")
        html_from(socket)
        client.logout()
        publish(f"machines-of:{member.pk}")
        with pytest.raises(ConnectionClosed) as closed:
            html_from(socket)
    assert closed.value.rcvd.code == SIGNED_OUT


@pytest.mark.parametrize("message", ["{", b"\0", '[{"name": "nothing", "query": "", "token": "", "digest": ""}]'])
def test_a_malformed_message_closes_the_socket(open_socket, client_as, member, message):
    with open_socket(client_as(member)) as socket:
        socket.send(message)
        with pytest.raises(ConnectionClosed) as closed:
            html_from(socket)
    assert closed.value.rcvd.code == BAD_MESSAGE


def closing_of(socket):
    with pytest.raises(ConnectionClosed) as closed:
        html_from(socket)
    return closed.value.rcvd.code, closed.value.rcvd.reason


def test_only_a_socket_past_its_users_limit_is_refused(open_socket, client_as, member, viewer, monkeypatch):
    monkeypatch.setattr("dashboard.live.consumer.MAX_SOCKETS", 2)
    client = client_as(viewer)
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(open_socket(client))
        with open_socket(client_as(viewer)) as socket:
            assert closing_of(socket) == (TOO_MANY, "The limit on one user's open pages is 2. Close another.")
        with open_socket(client_as(member)) as socket:
            subscribe(socket, "worker")
            assert "Worker" in html_from(socket)


def test_a_list_past_a_limit_is_told_why(open_socket, client_as, member):
    parts = [{"name": "worker", "query": f"n={n}", "token": "t", "digest": ""} for n in range(MAX_FRAGMENTS + 1)]
    with open_socket(client_as(member)) as socket:
        socket.send(json.dumps(parts))
        assert closing_of(socket) == (TOO_MANY, "This page has over 20 live parts.")
    with open_socket(client_as(member)) as socket:
        subscribe(socket, "worker", "x" * MAX_MESSAGE_CHARACTERS)
        assert closing_of(socket) == (TOO_LARGE, "This page's request is over 256 KiB.")
