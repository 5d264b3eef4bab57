import httpx
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.model.errors import InvalidInput
from scheduler_core.providers import web
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.mounts import read_mount, user_folder
from scheduler_core.providers.protocol import Busy


@given(st.text(min_size=1, max_size=150), st.text(min_size=1, max_size=150))
def test_each_user_has_a_folder_of_their_own_that_cannot_leave_its_parent(one, other):
    folder = read_mount("/data/{user}:/data", one).origin.removeprefix("/data/")
    assert folder.replace("-", "").isalnum()
    assert len(folder) <= 40
    assert (folder == user_folder(other)) == (one == other)
    assert user_folder(folder) != folder or folder == one


def test_a_mount_is_read_as_people_type_it():
    mount = read_mount("/sets : /mnt/sets/ : RO")
    assert (mount.origin, mount.target, mount.read_only, mount.personal) == ("/sets", "/mnt/sets", True, False)


@pytest.mark.parametrize("line", ["/a", "/a:b", "/a/../b:/b", "/a,z:/b", "/a:/", "/a:/b:rx", "/{name}:/b", "$(x):/b"])
def test_a_mount_that_could_mean_something_else_is_refused(line):
    with pytest.raises(ValueError, match="mount"):
        read_mount(line)


@given(st.text(st.characters(codec="utf-8")))
def test_any_script_arrives_unchanged(body):
    file, *_ = yaml.safe_load(user_data(["ssh-ed25519 AAAA"], f"#!/bin/sh\n{body}", login="ubuntu", max_bytes=10**6))[
        "write_files"
    ]
    assert file["content"] == f"#!/bin/sh\n{body}"


def test_user_data_is_measured_in_bytes():
    size = len(user_data([], "é" * 50, login="ubuntu", max_bytes=1000).encode())
    assert user_data([], "é" * 50, login="ubuntu", max_bytes=size)
    with pytest.raises(InvalidInput, match="startup_script"):
        user_data([], "é" * 50, login="ubuntu", max_bytes=size - 1)


def test_a_reading_waits_as_long_as_it_is_told_but_not_for_ever(monkeypatch):
    pauses, replies = [], [httpx.Response(429, headers={"Retry-After": "7"}), httpx.Response(503), httpx.Response(200)]
    monkeypatch.setattr(web.time, "sleep", pauses.append)
    client = httpx.Client(transport=httpx.MockTransport(lambda request: replies.pop(0)))

    def read():
        return web.patiently(lambda: web.send(client, "It", "GET", "http://127.0.0.1/"))

    assert (read().status_code, pauses) == (200, [7, 1])
    replies.append(httpx.Response(429, headers={"Retry-After": "600"}))
    with pytest.raises(Busy):
        read()
    assert pauses == [7, 1]
