"""The settings of a Google Cloud source, and the requests that it refuses before any call."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import AfterValidator, Field, SecretStr, ValidationInfo, field_validator

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.regions import GENERIC_REGIONS, region_matches
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.scheduling import check_scheduling
from scheduler_core.providers.cloud_config import CloudConfig
from scheduler_core.providers.config import PASTED, RARE, WebAddress, Words
from scheduler_core.providers.default_images import GpuImages, pairs_in
from scheduler_core.providers.gcp import spelling
from scheduler_core.providers.gcp.hardware import comes_with_gpus, custom_type

ENDPOINT_URL = "https://compute.googleapis.com"
TOKEN_URL = "https://oauth2.googleapis.com/token"
MIN_DISK_GIB, MAX_DISK_GIB = 10, 65_536
_GOOGLES_TOKEN_URLS = (TOKEN_URL, "https://accounts.google.com/o/oauth2/token")
_MAKE_A_KEY = "Make one with: gcloud iam service-accounts keys create key.json --iam-account=EMAIL"


def read_key(text: str) -> dict[str, str]:
    """The parts of a service-account key that are used. Other credentials can name programs, files or addresses."""
    try:
        key = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        raise ValueError(f"This is not JSON. Paste the whole key file. {_MAKE_A_KEY}") from None
    if not isinstance(key, dict) or key.get("type") != "service_account":
        raise ValueError(f"Only a service-account key is accepted. {_MAKE_A_KEY}")
    if key.get("token_uri", TOKEN_URL) not in _GOOGLES_TOKEN_URLS:
        raise ValueError(f"The key's token_uri is not Google's, which is {TOKEN_URL}.")
    used = {name: key.get(name, "") for name in ("client_email", "private_key", "private_key_id", "project_id")}
    if not all(isinstance(value, str) for value in used.values()) or not (used["client_email"] and used["private_key"]):
        raise ValueError("The key lacks its client_email or private_key. Paste the whole key file.")
    return used


def _is_a_key(pasted: SecretStr) -> SecretStr:
    if not (text := pasted.get_secret_value().strip()):
        return SecretStr("")
    pem = read_key(text)["private_key"].encode(errors="replace")
    try:
        # Its arithmetic is slow to check, settings are read for every call, and Google judges the signature anyway.
        is_rsa = isinstance(load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True), RSAPrivateKey)
    except (ValueError, TypeError):
        is_rsa = False
    if not is_rsa:
        raise ValueError("The key's private_key is damaged. Paste the key file unchanged.")
    return SecretStr(text)


def _is_an_image(image: str) -> str:
    spelling.image_path(image)
    return image


def _named(collection: str) -> AfterValidator:
    def check(name: str) -> str:
        if name and not re.fullmatch(rf"(projects/{spelling.PROJECT}/{collection}/)?{spelling.NAME}", name):
            raise ValueError("Enter its name, or for another project's its path, which starts with projects/.")
        return name

    return AfterValidator(check)


class GcpConfig(CloudConfig):
    meaningless: ClassVar[tuple[str, ...]] = ("aws_security_group", "aws_subnet_id", "spot_price")
    other_drivers: ClassVar[tuple[str, ...]] = ("GB200", "GB300")  # on Arm

    service_account_key: Annotated[SecretStr, AfterValidator(_is_a_key)] = Field(
        default=SecretStr(""),
        validate_default=True,
        title="Service-account key",
        description="The whole JSON file. The account needs the role Compute Admin.",
        json_schema_extra=PASTED,
    )
    project: Annotated[str, AfterValidator(str.lower)] = Field(
        default="", validate_default=True, title="Project ID", description="Empty for the key's own project."
    )
    regions: Words = Field(
        default=("us-central1",),
        title="Regions or zones",
        description="Where machines may run, such as us-central1, europe-west4-a or us-west.",
    )
    instance_types: Words = Field(
        default=(),
        title="Machine types",
        description="The types to offer, such as n2-* or g2-standard-4. Empty for all x86 types. "
        "A custom type is offered if it is listed in full, such as n2-custom-8-32768.",
    )
    default_image: Annotated[str, AfterValidator(_is_an_image)] = Field(
        default="ubuntu-os-cloud/ubuntu-2404-lts-amd64",
        title="Default image",
        description="As PROJECT/FAMILY, for machines without a GPU.",
        json_schema_extra=RARE,
    )
    default_gpu_image: Annotated[str, AfterValidator(_is_an_image)] = Field(
        default="ubuntu-os-accelerator-images/ubuntu-accelerator-2404-amd64-with-nvidia-580",
        title="Default GPU image",
        description="One that has NVIDIA's driver.",
        json_schema_extra=RARE,
    )
    gpu_images: GpuImages = ()
    network: Annotated[str, Field(min_length=1), _named("global/networks")] = Field(
        default="default", title="Network", description="The VPC network that machines join.", json_schema_extra=RARE
    )
    subnetwork: Annotated[str, _named(f"regions/{spelling.REGION}/subnetworks")] = Field(
        default="",
        title="Subnetwork",
        description="Needed on a custom-mode network. A plain name is looked for in each machine's region.",
        json_schema_extra=RARE,
    )
    manage_firewall: bool = Field(
        default=True,
        title="Keep firewall rules that admit only ssh",
        description="Two rules that all machines share. Otherwise the network's own rules apply.",
        json_schema_extra=RARE,
    )
    endpoint_url: WebAddress = Field(
        default="", title="API address", description=f"Empty for {ENDPOINT_URL}.", json_schema_extra=RARE
    )
    token_url: WebAddress = Field(
        default="", title="Sign-in address", description=f"Empty for {TOKEN_URL}.", json_schema_extra=RARE
    )

    @field_validator("service_account_key")
    @classmethod
    def _is_given_if_needed(cls, key: SecretStr, info: ValidationInfo) -> SecretStr:
        if info.data.get("credentials") == "given" and not key.get_secret_value():
            raise ValueError("Paste a service-account key, or set credentials to environment.")
        return key

    @field_validator("project")
    @classmethod
    def _is_known(cls, project: str, info: ValidationInfo) -> str:
        key = info.data.get("service_account_key")
        if key is not None and not re.fullmatch(spelling.PROJECT, project or _project_in(key)):
            raise ValueError("Enter the project's ID, such as research-123456, and not its display name or number.")
        return project

    @field_validator("regions")
    @classmethod
    def _are_places(cls, places: tuple[str, ...]) -> tuple[str, ...]:
        known = (re.fullmatch(f"{spelling.REGION}|{spelling.ZONE}", one) or one in GENERIC_REGIONS for one in places)
        if not places or not all(known):
            raise ValueError("Enter Google's regions or zones, such as us-central1 or europe-west4-a.")
        return places

    @field_validator("gpu_images")
    @classmethod
    def _name_images(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        for _, image in pairs_in(lines):
            spelling.image_path(image)
        return lines

    @field_validator("allowed_permission_sets")
    @classmethod
    def _are_service_accounts(cls, permission_sets: tuple[str, ...]) -> tuple[str, ...]:
        for one in permission_sets:
            spelling.service_account(one)
        return permission_sets

    @property
    def project_id(self) -> str:
        return self.project or _project_in(self.service_account_key)

    def covers(self, zone: str) -> bool:
        return any(region_matches(place, zone) for place in self.regions)

    def secret_texts(self) -> Iterator[str]:
        yield from super().secret_texts()
        if text := self.service_account_key.get_secret_value():
            yield from (line for line in read_key(text)["private_key"].splitlines() if not line.startswith("-----"))

    def home_of(self, node_name: str) -> str:
        return f"{self.endpoint_url or ENDPOINT_URL}/{self.project_id}"

    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        super().check_request(request, public_keys)
        check_scheduling(request, cloud="gcp")
        machine, disk_gib = request.machine, request.resources.disk_gib
        spelling.check_labels(machine.metadata or {})
        _require("machine.image", spelling.image_path, machine.image)
        _require("machine.instance_permission_set", spelling.service_account, machine.instance_permission_set)
        if disk_gib and not MIN_DISK_GIB <= disk_gib <= MAX_DISK_GIB:
            message = f"resources.disk_gib: a boot disk on Google Cloud has {MIN_DISK_GIB} to {MAX_DISK_GIB:,} GiB."
            raise InvalidInput(message, "resources.disk_gib")
        self._check_type((machine.instance_type or "").lower(), request)

    def _check_type(self, name: str, request: Request) -> None:
        path, maintenance = "machine.instance_type", "scheduling.on_host_maintenance"
        if custom_type(name) and name not in map(str.lower, self.instance_types):
            raise InvalidInput(f"{path}: an admin must first list the custom type {name} in instance_types.", path)
        if comes_with_gpus(name) and request.scheduling.on_host_maintenance == "MIGRATE":
            message = f"{maintenance} conflicts with {path}: {name} has GPUs, so it cannot be moved while it runs."
            raise InvalidInput(message, maintenance, path)


def _project_in(key: SecretStr) -> str:
    return read_key(text)["project_id"] if (text := key.get_secret_value()) else ""


def _require(path: str, read: Callable[[str], Any], text: str | None) -> None:
    try:
        if text:
            read(text)
    except ValueError as error:
        raise InvalidInput(f"{path}: {error}", path) from None
