import uuid
from dataclasses import replace

import pytest

from scheduler_core.providers.protocol import Site
from scheduler_core.providers.ssh import KIND, SshConfig
from scheduler_core.providers.ssh.launcher import handle_for
from tests.rigs.podman import IMAGE, data_folder, podman
from tests.rigs.sshd import lab, open_lab
from tests.scheduler_core.providers.host.settled import Settled
from tests.scheduler_core.providers.local.bench import Bench

__all__ = ["data_folder", "lab", "podman"]

INSTALLATION = uuid.uuid4().hex  # one for all tests, so that Podman is tried once


class SshBench(Bench):
    @property
    def provider(self):
        return KIND.launcher(self.config, self.site)

    @property
    def reader(self):
        return Settled(KIND.reader(self.config, self.site))

    def attempt(self, **fields):
        name = self.config.listed_hosts[0].name
        return replace(super().attempt(**{"handle": handle_for(name)} | fields), node_name=name)


@pytest.fixture
def bench_for(tmp_path_factory):
    def make(settings):
        folder = tmp_path_factory.mktemp("bench")
        return SshBench(Site(INSTALLATION, folder / "data"), folder, SshConfig(default_image=IMAGE, **settings))

    return make


@pytest.fixture(scope="session")
def shared_lab(podman):
    with open_lab() as opened:
        opened.host(podman=podman)
        yield opened


@pytest.fixture
def host(shared_lab):
    """One with Podman, for all tests. What a test installs is taken away again."""
    (host,) = shared_lab.hosts
    engine = (host.folder / "bin/podman").read_text()
    yield host
    (host.folder / "bin/podman").write_text(engine)
    (host.folder / "bin/nvidia-smi").unlink(missing_ok=True)


@pytest.fixture
def program(host):
    return host.install


@pytest.fixture
def containers(shared_lab, host, bench_for):
    bench = bench_for(shared_lab.settings(host))
    yield bench
    bench.clear()
