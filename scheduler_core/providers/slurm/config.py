"""The settings of a source of kind `slurm`."""

from pydantic import Field, SecretStr, field_validator

from scheduler_core.providers.config import PASTED, RARE, SourceConfig
from scheduler_core.providers.ssh.access import KeyLogin
from scheduler_core.providers.ssh.hosts import SshHost, read_host


class _Host(SourceConfig):
    """A class of its own, so that this field comes first in the form."""

    host: str = Field(title="Login node", description="Such as login.example.org or lab@login.example.org:2222.")


class SlurmConfig(KeyLogin, _Host):
    login: str = Field(default="", title="Login", description="Any user who may run scontrol there.")
    private_key: SecretStr = Field(
        title="Private key",
        description="Make one for Nodeyard alone, and add its public half to that user's authorized_keys.",
        json_schema_extra=PASTED,
    )
    scontrol: str = Field(
        default="scontrol",
        min_length=1,
        title="Path of scontrol",
        description="Where only a module or a profile puts it on the PATH, such as /opt/slurm/bin/scontrol.",
        json_schema_extra=RARE,
    )
    slurm_conf: str = Field(
        default="",
        title="Path of slurm.conf",
        description="Where only a module or a profile sets SLURM_CONF. Empty for Slurm's own choice.",
        json_schema_extra=RARE,
    )

    @property
    def listed_hosts(self) -> list[SshHost]:
        return [read_host(self.host, self.login)]

    @field_validator("host")
    @classmethod
    def _is_login_node(cls, text: str) -> str:
        read_host(text)
        return text

    @field_validator("scontrol", "slurm_conf")
    @classmethod
    def _is_path(cls, path: str) -> str:
        if path not in ("", "scontrol") and not (path.startswith("/") and path.isprintable()):
            raise ValueError("Enter the file's whole path, starting with /.")
        return path
