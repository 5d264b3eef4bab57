from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal

from tests.scheduler_core.providers.contract import LauncherContract
from tests.scheduler_core.providers.kubernetes.test_port_forward import kubelet


class PodContract(LauncherContract):
    @contextmanager
    def entered(self, rig, attempt):
        with super().entered(rig, attempt) as running, start_blocking_portal() as portal:
            played = kubelet(rig.cluster, running.ssh.port)
            with portal.wrap_async_context_manager(played):
                yield running


class TestWithoutVolumes(PodContract):
    pass


class TestWithAStorageClass(PodContract):
    @pytest.fixture(autouse=True)
    def _volumes(self, rig):
        rig.configure(storage_class="fast")
