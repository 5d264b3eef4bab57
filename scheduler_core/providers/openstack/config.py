"""The settings of the source `openstack`."""

import re
import ssl
from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.config import PASTED, RARE, JumpHost, Lines, SourceConfig, Words
from scheduler_core.providers.guest import LOGIN_NAME
from scheduler_core.providers.openstack.clouds_file import CloudEntry, read_entry, secrets_in

MAX_USER_DATA_BYTES = 65_535 // 4 * 3  # Nova limits it after Base64

_METADATA_KEY = re.compile(r"[a-zA-Z0-9_:. -]+")


class OpenStackConfig(SourceConfig):
    clouds_yaml: SecretStr = Field(
        title="clouds.yaml",
        description="Paste the file, with a password or an application credential in it. Its user needs the admin "
        "role. Machines are made in its project.",
        json_schema_extra=PASTED,
    )
    cloud: str = Field(default="", title="Entry", description="The entry's name, if the file has several.")
    default_image: str = Field(
        default="",
        title="Default image",
        description="The name or id of an image with cloud-init, for machines that name none.",
    )
    default_gpu_image: str = Field(
        default="",
        title="Default GPU image",
        description="For machines that have a GPU and name no image. If empty, the default image.",
    )
    network: str = Field(
        default="",
        title="Network",
        description="The name or id of the network that machines join. If empty, the project's only network.",
    )
    security_groups: Lines = Field(
        default=(),
        title="Security groups",
        description="Names or ids, one a line. One of them must let ssh in. If empty, the project's default group.",
    )
    ssh_user: str = Field(
        default="ubuntu",
        title="Login name",
        description="The images' default user. An image's own os_admin_user property replaces it.",
    )
    jump_host: JumpHost = ""
    instance_types: Words = Field(
        default=(),
        title="Flavors",
        description="Names or patterns, such as m1.*, of the flavors to use. If empty, all that suit any host.",
        json_schema_extra=RARE,
    )
    gpu_models: Lines = Field(
        default=(),
        title="GPU models",
        description="What a resource class, trait or PCI alias stands for, one a line, such as "
        "CUSTOM_PCI_10DE_20B5 = A100 80GB.",
        json_schema_extra=RARE,
    )
    shared_disk: bool = Field(
        default=False,
        title="Hosts share one disk pool",
        description="Tick this if every host reports the same Ceph or NFS pool as its own disk.",
        json_schema_extra=RARE,
    )
    default_cpus: float = Field(
        default=1,
        gt=0,
        title="Default CPUs",
        description="The least that a flavor has, when a request leaves CPUs out.",
        json_schema_extra=RARE,
    )
    default_memory_gib: float = Field(
        default=1,
        gt=0,
        title="Default memory (GiB)",
        description="The least that a flavor has, when a request leaves memory out.",
        json_schema_extra=RARE,
    )
    default_disk_gib: float = Field(
        default=10,
        gt=0,
        title="Default disk (GiB)",
        description="The least that a flavor has, when a request leaves the disk out.",
        json_schema_extra=RARE,
    )
    ca_certificate: str = Field(
        default="",
        title="CA certificate",
        description="The PEM text of the authority that signed the cloud's certificates, if it is a private one.",
        json_schema_extra=PASTED | RARE,
    )

    @property
    def entry(self) -> CloudEntry:
        return read_entry(self.clouds_yaml.get_secret_value(), self.cloud)

    @property
    def gpu_model_of(self) -> dict[str, str]:
        """By class, trait or alias, in capitals."""
        pairs = (line.partition("=") for line in self.gpu_models)
        return {name.strip().upper(): model.strip() for name, _, model in pairs}

    def secret_texts(self) -> Iterator[str]:
        yield from super().secret_texts()
        yield from secrets_in(self.clouds_yaml.get_secret_value())

    def home_of(self, node_name: str) -> str:
        """An application credential does not say which project it opens, so that is pinned at the first login."""
        entry = self.entry
        return " ".join(filter(None, (entry.address, entry.region, entry.endpoints.get("compute"))))

    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        super().check_request(request, public_keys)
        for key in request.machine.metadata or ():
            if not _METADATA_KEY.fullmatch(key):
                message = f"machine.metadata: on OpenStack a key has only letters, digits, spaces and - _ : . ({key})"
                raise InvalidInput(message, "machine.metadata")
        if any(key.startswith("_nova") for key in request.hints.additional_properties or ()):
            path = "hints.additional_properties"
            raise InvalidInput(f"{path}: keys that start with _nova are Nova's own.", path)
        user_data(public_keys, request.machine.startup_script or "", login=self.ssh_user, max_bytes=MAX_USER_DATA_BYTES)

    @model_validator(mode="after")
    def _has_a_usable_entry(self) -> Self:
        read_entry(self.clouds_yaml.get_secret_value(), self.cloud)
        return self

    @field_validator("ssh_user")
    @classmethod
    def _is_login_name(cls, name: str) -> str:
        if not LOGIN_NAME.fullmatch(name):
            raise ValueError("Enter a user name such as ubuntu, in lower case.")
        return name

    @field_validator("gpu_models")
    @classmethod
    def _are_pairs(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[^=]+=.+", line) for line in lines):
            raise ValueError("Write one a line, such as CUSTOM_PCI_10DE_20B5 = A100 80GB.")
        return lines

    @field_validator("ca_certificate")
    @classmethod
    def _is_certificate(cls, text: str) -> str:
        try:
            if text:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
        except (ssl.SSLError, TypeError):
            raise ValueError("Paste the certificate's text, from -----BEGIN CERTIFICATE----- on.") from None
        return text
