"""The settings that `local` and `ssh` share."""

import ipaddress
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from scheduler_core.model.requests.request import Request
from scheduler_core.providers.config import RARE, DefaultCpus, DefaultMemoryGib, JumpHost, SourceConfig
from scheduler_core.providers.host.containers.binds import binds_for
from scheduler_core.providers.host.containers.images import DEFAULT_IMAGE, AllowedImages, ImageName
from scheduler_core.providers.mounts import Mounts


def _address(address: str) -> str:
    try:
        return str(ipaddress.ip_address("127.0.0.1" if address.lower() == "localhost" else address))
    except ValueError:
        raise ValueError("Enter an IP address of the computer, such as 127.0.0.1, or 0.0.0.0.") from None


def _host_folders(lines: tuple[str, ...]) -> tuple[str, ...]:
    binds_for(lines, "user")
    return lines


GpuImage = Annotated[
    ImageName, Field(description="For containers that name no image and have an NVIDIA GPU.", json_schema_extra=RARE)
]
ListenAddress = Annotated[str, AfterValidator(_address), Field(title="Listen address")]
Port = Annotated[int, Field(ge=1024, le=65535, json_schema_extra=RARE)]


class HostConfig(SourceConfig):
    mounts: Annotated[Mounts, AfterValidator(_host_folders)] = Field(
        default=(),
        title="Mounts",
        description="Folders of the host that every new container gets, and that outlive it. One a line, such as "
        "/data/{user}:/data or /sets:/sets:ro.",
    )
    default_image: ImageName = Field(
        default=DEFAULT_IMAGE,
        title="Default image",
        description="For containers that name no image and have no NVIDIA GPU. It needs no ssh server.",
        json_schema_extra=RARE,
    )
    allowed_images: AllowedImages = ()
    default_cpus: DefaultCpus = 1
    default_memory_gib: DefaultMemoryGib = 1
    reserved_cpus: float = Field(
        default=1,
        ge=0,
        title="Reserved CPUs",
        description="Kept back for the computer itself. At least 1 CPU is always left for machines.",
        json_schema_extra=RARE,
    )
    reserved_memory_gib: float = Field(
        default=2,
        ge=0,
        title="Reserved memory (GiB)",
        description="Kept back for the computer itself. At least 1 GiB is always left for machines.",
        json_schema_extra=RARE,
    )
    jump_host: JumpHost = ""
    # Below the range that the system hands to outgoing connections, which could take a stopped machine's port.
    first_port: Port = Field(default=20000, title="First port", description="The lowest ssh port for a new machine.")
    last_port: Port = Field(default=29999, title="Last port", description="The highest ssh port for a new machine.")

    @property
    def gpu_image(self) -> str:
        """The kinds call this setting by different names."""
        raise NotImplementedError

    @property
    def images_for_members(self) -> list[str]:
        return [self.default_image, self.gpu_image, *self.allowed_images]

    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        """A cloud's fields are ignored here, so that one template serves a cloud and the team's own computers."""

    @model_validator(mode="after")
    def _ports_are_in_order(self) -> Self:
        if self.first_port > self.last_port:
            raise ValueError("first_port must not be above last_port.")
        return self
