"""The settings of an Azure source, and what a request may ask of one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from scheduler_core.model.regions import GENERIC_REGIONS
from scheduler_core.model.requests.request import Request
from scheduler_core.providers.cloud_config import CloudConfig, invalid
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.config import RARE, Lines, WebAddress, Words, split_on
from scheduler_core.providers.default_images import GpuImages, pairs_in

LOGIN = "ubuntu"
MAX_CUSTOM_DATA_BYTES = 65_535
MAX_DISK_GIB = 4095
MAX_USER_TAGS = 47  # Azure takes 50, and three are ours
LEAST_SPOT_PRICE = 0.00001

_GUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NAME = r"[\w()-][\w.()-]{0,89}"
_PROVIDERS = rf"/subscriptions/{_GUID}/resourceGroups/{_NAME}/providers"
_SUBNET = rf"{_PROVIDERS}/Microsoft\.Network/virtualNetworks/{_NAME}/subnets/{_NAME}"
_IDENTITY = rf"{_PROVIDERS}/Microsoft\.ManagedIdentity/userAssignedIdentities/{_NAME}"
_IMAGE = r"\w[\w.-]*(:\w[\w.-]*){3}"
_IMAGE_FORM = "publisher:offer:sku:version, such as Canonical:ubuntu-24_04-lts:server:latest"
# Every location that the portal spells with spaces, as in "West US 2", has one of these words.
_PORTAL_WORDS = re.compile(r"(?i)(?<!\S)(north|south|east|west|central|southeast|northwest|us)(?!\S)")


def _require(pattern: str, text: str, advice: str) -> str:
    if not re.fullmatch(pattern, text, re.IGNORECASE):
        raise ValueError(advice)
    return text


class AzureConfig(CloudConfig):
    meaningless: ClassVar[tuple[str, ...]] = ("aws_security_group", "aws_subnet_id")
    other_drivers: ClassVar[tuple[str, ...]] = ("A10", "GB200")  # one is a virtual card even when whole, one is on Arm

    regions: Words = Field(title="Locations", description="Where machines may run, such as westus2, eu-west.")
    instance_types: Words = Field(
        default=(),
        title="Sizes",
        description="The sizes to offer, such as Standard_NC*. Empty for all but Arm and generation 1 sizes.",
    )
    subscription_id: str = Field(title="Subscription ID", description="The subscription that pays for the machines.")
    resource_group: str = Field(
        title="Resource group", description="An existing group. All that Nodeyard makes goes into it."
    )
    tenant_id: str = Field(default="", title="Tenant ID", description="The directory of the app registration.")
    client_id: str = Field(default="", title="Client ID", description="The app registration's application ID.")
    client_secret: SecretStr = Field(
        default=SecretStr(""), title="Client secret", description="The secret's value, not its ID."
    )
    subnets: Lines = Field(
        default=(),
        title="Subnets",
        description="The resource ID of one subnet for each location, one on each line. "
        "Empty to have Nodeyard make a network in each location.",
        json_schema_extra=RARE,
    )
    default_image: str = Field(
        default="Canonical:ubuntu-24_04-lts:server:latest",
        title="Default image",
        description="As publisher:offer:sku:version. It must run cloud-init.",
        json_schema_extra=RARE,
    )
    default_gpu_image: str = Field(
        default="microsoft-dsvm:ubuntu-hpc:2404:latest",
        title="Default image with GPUs",
        description="For sizes with an NVIDIA GPU. It must bring the driver.",
        json_schema_extra=RARE,
    )
    gpu_images: GpuImages = (
        "V100 = microsoft-dsvm:ubuntu-hpc:2204-v100:latest",
        "MI300X = microsoft-dsvm:ubuntu-hpc:2404-rocm:latest",
    )
    default_arm_image: str = Field(
        default="Canonical:ubuntu-24_04-lts:server-arm64:latest",
        title="Default image on Arm",
        description="For sizes with Arm processors.",
        json_schema_extra=RARE,
    )
    endpoint_url: WebAddress = Field(
        default="https://management.azure.com",
        title="Resource Manager address",
        description="Change it only for a national cloud.",
        json_schema_extra=RARE,
    )
    authority_url: WebAddress = Field(
        default="https://login.microsoftonline.com",
        title="Sign-in address",
        description="Change it only for a national cloud.",
        json_schema_extra=RARE,
    )

    @field_validator("regions", mode="before")
    @classmethod
    def _without_the_portals_spaces(cls, given: Any) -> Any:
        if (names := split_on(r"[,;\r\n]", given)) is given:
            return given
        return ["".join(name.split()) if _PORTAL_WORDS.search(name) else name for name in names]

    @field_validator("regions")
    @classmethod
    def _are_locations(cls, regions: tuple[str, ...]) -> tuple[str, ...]:
        names = [GENERIC_REGIONS.get(name, (name,))[-1] for name in regions]
        advice = "Enter Azure locations such as westus2, or generic regions such as eu-west."
        return tuple(dict.fromkeys(_require(r"[a-z][a-z0-9]+", name, advice) for name in names or [""]))

    @field_validator("subscription_id")
    @classmethod
    def _is_a_guid(cls, text: str) -> str:
        return _require(_GUID, text, "Enter the subscription's ID, which has 36 characters, and not its name.").lower()

    @field_validator("resource_group")
    @classmethod
    def _is_a_group(cls, text: str) -> str:
        return _require(_NAME, text, "Enter the group's name, such as nodeyard-machines.")

    @field_validator("tenant_id")
    @classmethod
    def _is_a_tenant(cls, text: str) -> str:
        return _require(r"([a-z0-9][a-z0-9.-]*)?", text, "Enter the directory's ID or its domain name.")

    @field_validator("subnets")
    @classmethod
    def _are_subnets(cls, subnets: tuple[str, ...]) -> tuple[str, ...]:
        advice = "Enter each subnet's whole resource ID, from /subscriptions/ to /subnets/NAME."
        return tuple(_require(_SUBNET, subnet, advice) for subnet in subnets)

    @field_validator("ssh_networks")
    @classmethod
    def _are_ipv4(cls, networks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_require(r"[\d./]+", text, "Enter IPv4 networks: machines have no IPv6.") for text in networks)

    @field_validator("default_image", "default_gpu_image", "default_arm_image")
    @classmethod
    def _is_an_image(cls, text: str) -> str:
        return _require(_IMAGE, text, f"Enter an image as {_IMAGE_FORM}.")

    @field_validator("gpu_images")
    @classmethod
    def _name_images(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        for _, image in pairs_in(lines):
            cls._is_an_image(image)
        return lines

    @field_validator("endpoint_url", "authority_url")
    @classmethod
    def _is_encrypted(cls, address: str) -> str:
        if urlsplit(address).scheme != "https":
            raise ValueError("Enter an address that starts with https://, since credentials are sent to it.")
        return address

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        missing = [name for name in ("tenant_id", "client_id", "client_secret") if not getattr(self, name)]
        if self.credentials == "given" and missing:
            raise ValueError(f"Enter {' and '.join(missing)}, or set credentials to environment.")
        if not self.public_address and not self.subnets:
            raise ValueError("With public_address off, list subnets of your own: nobody could reach Nodeyard's.")
        return self

    @property
    def subscription_path(self) -> str:
        return f"/subscriptions/{self.subscription_id}"

    @property
    def group_path(self) -> str:
        return f"{self.subscription_path}/resourceGroups/{self.resource_group}"

    def home_of(self, node_name: str) -> str | None:
        """Machines are found by name in the group, so one in a location that is no longer listed is still reached."""
        return f"{self.endpoint_url}{self.group_path}".lower()

    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        super().check_request(request, public_keys)
        machine = request.machine
        _check_tags(machine.metadata or {})
        identities_in(machine.instance_permission_set)
        user_data(public_keys, machine.startup_script or "", login=LOGIN, max_bytes=MAX_CUSTOM_DATA_BYTES)
        if machine.image and not re.fullmatch(_IMAGE, machine.image):
            raise invalid("machine.image", f"on Azure must be {_IMAGE_FORM}")
        if machine.spot_price is not None and machine.spot_price < LEAST_SPOT_PRICE:
            raise invalid(
                "machine.spot_price", "must be at least 0.00001 on Azure, or -1 for up to the price on demand"
            )
        if (request.resources.disk_gib or 0) > MAX_DISK_GIB:
            raise invalid("resources.disk_gib", f"must be at most {MAX_DISK_GIB:,} on Azure")


def identities_in(permission_set: str | None) -> list[str]:
    identities = re.findall(r"[^\s,;]+", permission_set or "")
    if not all(re.fullmatch(_IDENTITY, identity, re.IGNORECASE) for identity in identities):
        raise invalid(
            "machine.instance_permission_set",
            "on Azure lists managed identities by resource ID, from /subscriptions/ to /userAssignedIdentities/NAME",
        )
    return list({identity.lower(): identity for identity in identities}.values())


def _check_tags(tags: Mapping[str, str]) -> None:
    """A request's own limit on the length of text is within Azure's."""
    field = "machine.metadata"
    if len(tags) > MAX_USER_TAGS:
        raise invalid(field, f"may have at most {MAX_USER_TAGS} entries on Azure")
    if len({key.lower() for key in tags}) < len(tags):
        raise invalid(field, "cannot have two keys that differ only in case on Azure")
    for key in tags:
        if re.search(r"[<>%&\\?/]", key):
            raise invalid(field, f"cannot have the key {key}: on Azure a key holds none of < > % & \\ ? /")
