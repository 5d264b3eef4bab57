"""What the settings of AWS, Compute Engine and Azure share. A cloud redeclares a field to give its own examples."""

import ipaddress
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.field_types import LOWER_CASE
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.scheduling import is_spot
from scheduler_core.model.source import Traits
from scheduler_core.providers.config import RARE, JumpHost, Lines, SourceConfig, Words, is_among
from scheduler_core.providers.protocol import Finding

DEFAULT_DISK_GIB = 100  # images with a GPU driver need most of it
ANYWHERE = "0.0.0.0/0"


class CloudConfig(SourceConfig):
    other_drivers: ClassVar[tuple[str, ...]] = ()  # for `default_for`

    credentials: Annotated[Literal["given", "environment"], LOWER_CASE] = Field(
        default="given",
        title="Credentials",
        description="Given: only those entered here. Environment: those that this server finds for itself, "
        "such as its own cloud identity.",
    )
    regions: Words = Field(default=(), title="Regions", description="Where machines may run.")
    instance_types: Words = Field(
        default=(),
        title="Instance types",
        description="The types to offer, where * stands for any text. Empty for all of them.",
    )
    ssh_networks: Words = Field(
        default=(ANYWHERE,),
        title="Networks that may use ssh",
        description=f"Only port 22 is opened, and only keys log in. {ANYWHERE} is every address: "
        "narrow it to your own networks, such as 192.0.2.0/24, and include this server's address.",
    )
    public_address: bool = Field(
        default=True,
        title="Give machines a public address",
        description="Without one, people need a VPN or a jump host to log in.",
    )
    jump_host: JumpHost = Field(default="", json_schema_extra=RARE)
    allowed_permission_sets: Lines = Field(
        default=(),
        title="Permission sets for members",
        description="What members may give as machine.instance_permission_set, one on each line.",
        json_schema_extra=RARE,
    )

    @field_validator("regions")
    @classmethod
    def _in_lower_case(cls, regions: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(region.lower() for region in regions))

    @field_validator("ssh_networks")
    @classmethod
    def _are_networks(cls, networks: tuple[str, ...]) -> tuple[str, ...]:
        """In the form that clouds store: a bare address gets its /32, and host bits are cleared."""
        try:
            return tuple(dict.fromkeys(str(ipaddress.ip_network(text, strict=False)) for text in networks))
        except ValueError:
            raise ValueError("Enter addresses or networks, such as 192.0.2.7 or 192.0.2.0/24.") from None

    def offers_type(self, name: str) -> bool:
        return is_among(name, self.instance_types)

    def member_values(self, field: str) -> Sequence[str]:
        return self.allowed_permission_sets if field == "instance_permission_set" else ()

    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        super().check_request(request, public_keys)
        if request.machine.spot_price is not None and not is_spot(request.scheduling):
            raise invalid("machine.spot_price", "is a ceiling for spot machines. Set machine.spot too, or leave it out")

    def ssh_finding(self) -> Finding:
        """Who can reach a machine, for "Test connection"."""
        fix = "List your own networks under Networks that may use ssh."
        if not self.ssh_networks:
            return Finding("warn", "No network may use ssh, so nobody can log in to a machine.", fix)
        if self.public_address and any(network.endswith("/0") for network in self.ssh_networks):
            return Finding("warn", "Machines accept ssh, with keys only, from every address.", fix)
        return Finding("good", f"Machines accept ssh from {', '.join(self.ssh_networks)}.")


def invalid(field: str, problem: str) -> InvalidInput:
    return InvalidInput(f"{field} {problem}.", field)


def arch_labels(*, arm: bool) -> dict[str, str]:
    """As price lists have it, so that one query finds both."""
    return {"arch": "arm" if arm else "x86"}


def cloud_traits(runtime: str, default_image: str, default_gpu_image: str, *caveats: str) -> Traits:
    """`runtime` is in the page's words, such as "EC2 instance"."""
    return Traits(
        launches=True,
        runtime=runtime,
        caveats=(
            "The terminal, apps and key changes work only if Nodeyard's server reaches its port 22.",
            *caveats,
        ),
        paid=True,
        default_disk_gib=DEFAULT_DISK_GIB,
        default_image=default_image,
        default_gpu_image=default_gpu_image,
    )
