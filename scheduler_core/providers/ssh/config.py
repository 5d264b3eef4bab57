"""The settings of a source of kind `ssh`."""

from collections import Counter
from typing import Literal, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from scheduler_core.providers.config import RARE, HostName, SourceConfig, Words
from scheduler_core.providers.host.containers.images import GPU_IMAGE
from scheduler_core.providers.host.settings import GpuImage, HostConfig, ListenAddress
from scheduler_core.providers.ssh.access import KeyLogin
from scheduler_core.providers.ssh.hosts import SshHost, read_host

HOST = "{host}"
_HOST_NAME = TypeAdapter(HostName)


class _Hosts(SourceConfig):
    """A class of its own, so that this field comes first in the form."""

    hosts: Words = Field(
        title="Hosts", description="One a line, such as gpu-1, lab@gpu-2, gpu-3:2222 or [2001:db8::7]:2222."
    )


class SshConfig(HostConfig, KeyLogin, _Hosts):
    default_gpu_image: GpuImage = Field(default=GPU_IMAGE, title="Default GPU image")
    ssh_host: str = Field(
        default="",
        title="Host in ssh lines",
        description="What people connect to, if not a host's name above. {host} stands for that name, as in "
        "{host}.lab.example.org.",
        json_schema_extra=RARE,
    )
    listen_address: ListenAddress = Field(
        default="0.0.0.0",
        description="Where new machines accept ssh on their host: 0.0.0.0 for every network.",
        json_schema_extra=RARE,
    )
    runtime: Literal["auto", "docker", "podman"] = Field(
        default="auto",
        title="Runtime",
        description="What new machines run in. With auto, Docker where it works, and otherwise Podman.",
        json_schema_extra=RARE,
    )

    @property
    def gpu_image(self) -> str:
        return self.default_gpu_image

    @property
    def listed_hosts(self) -> list[SshHost]:
        return list(dict.fromkeys(read_host(text, self.login) for text in self.hosts))

    def host_named(self, node_name: str) -> SshHost | None:
        return next((host for host in self.listed_hosts if host.name == node_name), None)

    def shown_host(self, host: SshHost) -> str:
        return (self.ssh_host or HOST).replace(HOST, host.address)

    def home_of(self, node_name: str) -> str | None:
        """The login counts: a machine's record, and a rootless container too, belong to that user."""
        host = self.host_named(node_name)
        return f"{host.login}@{host.endpoint}" if host else None

    @field_validator("hosts")
    @classmethod
    def _are_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not [read_host(text) for text in hosts]:
            raise ValueError("Enter at least one host.")
        return hosts

    @field_validator("ssh_host")
    @classmethod
    def _is_host_name(cls, name: str) -> str:
        try:
            _HOST_NAME.validate_python(name.replace(HOST, "host"))
        except ValueError:
            raise ValueError(f"Enter a host name or an IP address, with no port or user. It may hold {HOST}.") from None
        return name

    @model_validator(mode="after")
    def _lists_each_once(self) -> Self:
        if twice := [name for name, count in Counter(host.name for host in self.listed_hosts).items() if count > 1]:
            raise ValueError(f"hosts lists {twice[0]} with two logins, so its hardware would count twice.")
        return self
