"""The source `kubernetes`: a cluster's nodes, and machines as pods on them."""

from scheduler_core.providers.kind import Kind
from scheduler_core.providers.kubernetes.config import KubernetesConfig
from scheduler_core.providers.protocol import Launcher, Reader, Site


def _reader(config: KubernetesConfig, site: Site) -> Reader:
    from scheduler_core.providers.kubernetes.reader import KubernetesReader

    return KubernetesReader(config, site)


def _launcher(config: KubernetesConfig, site: Site) -> Launcher:
    from scheduler_core.providers.kubernetes.launcher import KubernetesLauncher

    return KubernetesLauncher(config, site)


KIND = Kind(
    "Kubernetes",
    KubernetesConfig,
    _reader,
    _launcher,
    summary="A cluster's nodes and what its pods hold. Machines are pods that you reach with ssh.",
    sync_seconds=30,
    watch_seconds=2,
    extra="kubernetes",
    module="lightkube",
)
