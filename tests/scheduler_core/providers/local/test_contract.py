from dataclasses import replace

import pytest

from scheduler_core.providers.local.commands import LocalRun
from scheduler_core.providers.protocol import ProviderError
from tests.programs import need
from tests.rigs.podman import as_unprivileged_user
from tests.scheduler_core.providers.contract import DialContract, reach
from tests.scheduler_core.providers.host.containers_rig import ContainersRig
from tests.scheduler_core.providers.host.on_any_host import OnAnyHost


class TestContract(DialContract):
    @pytest.fixture
    def rig(self, containers, podman, monkeypatch):
        containers.reader.read()  # so that the first create is not spent on the trial
        rig = ContainersRig(containers, podman, containers.site.data_dir)
        rig.tap(monkeypatch, LocalRun, ProviderError("The command broke off."))
        yield rig
        rig.wire.mend()

    def test_a_provider_out_of_reach_says_so_and_deletes_nothing(self, rig, attempt):
        """The listing is of our own folders, which are never out of reach. So it stays whole instead of failing."""
        running = reach(rig, "create", attempt, "running")
        rig.wire.down = True
        assert rig.launcher().list_machines().keys() == {attempt.id}
        for call in (rig.launcher().observe, rig.launcher().delete):
            with pytest.raises(ProviderError):
                call(running)
        assert rig.machines_of(attempt) == 1


class TestLikeAnyHost(OnAnyHost):
    @pytest.fixture(autouse=True)
    def _one_user(self, containers, program):
        """Nodeyard and Podman run as one user, except in the rig."""
        program("mkdir", f'exec {" ".join(as_unprivileged_user())} {need("mkdir")} "$@"')

    @pytest.fixture
    def own_folder(self, containers, data_folder):
        containers.site = replace(containers.site, data_dir=data_folder / "server/data")
        containers.site.data_dir.mkdir(parents=True)
        return containers.site.data_dir

    @staticmethod
    def podman(rig):
        return f'exec {rig.bin}/podman "$@"'
