"""The source `ssh`: the team's servers, with nothing installed on them."""

import warnings

from scheduler_core.providers.kind import Kind
from scheduler_core.providers.protocol import Launcher, Reader, Site
from scheduler_core.providers.ssh.config import SshConfig

# It names ciphers that its crypto library is retiring, which no admin can do anything about.
warnings.filterwarnings("ignore", category=UserWarning, module=r"asyncssh\.")


def _reader(config: SshConfig, site: Site) -> Reader:
    from scheduler_core.providers.ssh.reader import SshReader

    return SshReader(config, site)


def _launcher(config: SshConfig, site: Site) -> Launcher:
    from scheduler_core.providers.ssh.launcher import SshLauncher

    return SshLauncher(config, site)


KIND = Kind(
    "Servers over SSH",
    SshConfig,
    _reader,
    _launcher,
    summary="Linux servers that take an ssh key. Machines run in Docker or Podman, and nothing is installed.",
    sync_seconds=30,
    watch_seconds=1,
    watched_by_node=True,
    measured_by_login=False,
)
