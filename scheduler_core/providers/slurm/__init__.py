"""The source `slurm`: a cluster as one of its login nodes sees it, which is only searched."""

from scheduler_core.providers.kind import Kind
from scheduler_core.providers.protocol import Reader, Site
from scheduler_core.providers.slurm.config import SlurmConfig
from scheduler_core.providers.slurm.srun import srun_line


def _reader(config: SlurmConfig, site: Site) -> Reader:
    from scheduler_core.providers.slurm.reader import SlurmReader

    return SlurmReader(config, site)


KIND = Kind(
    "Slurm",
    SlurmConfig,
    _reader,
    summary="A cluster's nodes and jobs, read over ssh from a login node. A result gives the srun line.",
    command_line=srun_line,
)
