from dataclasses import replace

import pytest

from scheduler_core.providers.host.commands import Unreachable
from scheduler_core.providers.protocol import ProviderError
from scheduler_core.providers.ssh.commands import RemoteRun
from tests.rigs.waiting import until
from tests.scheduler_core.providers.contract import DialContract
from tests.scheduler_core.providers.host.containers_rig import ContainersRig
from tests.scheduler_core.providers.host.on_any_host import OnAnyHost
from tests.scheduler_core.providers.local.bench import reach


class TestContract(DialContract):
    @pytest.fixture
    def rig(self, containers, host, podman, monkeypatch):
        containers.reader.read()  # so that the first create is not spent on the trial
        rig = ContainersRig(containers, podman, host.home)
        rig.tap(monkeypatch, RemoteRun, Unreachable(host.name, "broke the connection"))
        yield rig
        rig.wire.mend()


class TestLikeAnyHost(OnAnyHost):
    @pytest.fixture
    def own_folder(self, host):
        return host.home

    @staticmethod
    def podman(rig):
        return f'exec {rig.of_the_user} "$@"'

    def test_a_start_that_runs_on_is_waited_for_although_its_lock_was_lost(self, containers, slow_at, host):
        attempt = replace(containers.launch().attempt, has_run=True)
        reach(containers.provider.stop, attempt, "stopped")
        with slow_at("start") as runs:
            until(lambda: containers.provider.create(attempt) and runs())
            (next(host.home.rglob(attempt.id)) / ".lock").unlink()  # as when its holder's connection ends
            assert containers.provider.observe(attempt).presence == "starting"
            with pytest.raises(ProviderError, match="busy with another change"):
                containers.provider.authorize(attempt)
        reach(containers.provider.stop, attempt, "stopped")
