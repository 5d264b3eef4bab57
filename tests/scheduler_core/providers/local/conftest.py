import contextlib
import os
import uuid

import pytest

from scheduler_core.providers.local import LocalConfig
from scheduler_core.providers.protocol import Site
from tests.rigs.podman import IMAGE, data_folder, podman
from tests.rigs.ports import machine_ports
from tests.scheduler_core.providers.local.bench import Bench

__all__ = ["data_folder", "podman"]

INSTALLATION = uuid.uuid4().hex  # one for all tests, so that Podman is tried once


@contextlib.contextmanager
def open_bench(request, runtime, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODEYARD_SECRET_KEY", "the-servers-secret")
        patch.setenv("https_proxy", "http://user:the-servers-secret@127.0.0.1:9")
        if runtime == "podman":
            patch.setenv("PATH", str(request.getfixturevalue("podman").bin), prepend=os.pathsep)
        config = LocalConfig(default_image=IMAGE, **machine_ports())
        bench = Bench(Site(INSTALLATION, folder / "data", runtime), folder, config)
        try:
            yield bench
        finally:
            bench.clear()


@pytest.fixture(autouse=True)
def _path_ends_as_it_began(monkeypatch):
    """A bench and `program` both change it, and end in either order. A later rig would take this one's podman."""
    monkeypatch.setenv("PATH", os.environ["PATH"])


@pytest.fixture(params=["process", "podman"])
def bench(request, tmp_path):
    with open_bench(request, request.param, tmp_path) as opened:
        yield opened


@pytest.fixture
def plain(request, tmp_path):
    with open_bench(request, "process", tmp_path) as opened:
        yield opened


@pytest.fixture
def containers(request, tmp_path):
    with open_bench(request, "podman", tmp_path) as opened:
        yield opened


@pytest.fixture(scope="module", params=["process", "podman"])
def machine(request, tmp_path_factory):
    """One running machine for a whole module, whose tests make no others."""
    with open_bench(request, request.param, tmp_path_factory.mktemp("machine")) as opened:
        yield opened.launch()


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script on PATH under a program's name."""
    folder = tmp_path / "programs"
    folder.mkdir()

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    return install
