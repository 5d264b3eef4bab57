"""The settings of the source `kubernetes`."""

import base64
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from scheduler_core.formats.kubernetes.nodes import read_toleration
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.request import Request
from scheduler_core.providers.config import (
    PASTED,
    RARE,
    DefaultCpus,
    DefaultMemoryGib,
    HostName,
    JumpHost,
    SourceConfig,
    Words,
)
from scheduler_core.providers.host.containers.binds import check_apart
from scheduler_core.providers.host.containers.images import (
    DEFAULT_IMAGE,
    GPU_IMAGE,
    AllowedImages,
    ImageName,
    is_image_name,
)
from scheduler_core.providers.kubernetes.kubeconfig import ClusterAccess, read_kubeconfig
from scheduler_core.providers.mounts import Mounts, read_mount

HOME = "/root"
OUR_FILES = "/.nodeyard"
_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"
LABEL_VALUE = re.compile(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_LABEL_KEY = re.compile(rf"({_NAME}/)?(?=.){LABEL_VALUE.pattern}", re.ASCII)
_NAME_ADVICE = "is not a name that Kubernetes allows. Use lower-case letters, digits and hyphens."


def _check_name(name: str) -> str:
    if name and not re.fullmatch(_NAME, name):
        raise ValueError(f"“{name[:80]}” {_NAME_ADVICE}")
    return name


ObjectName = Annotated[str, AfterValidator(_check_name)]
Port = Annotated[int, Field(ge=0, le=65535, json_schema_extra=RARE)]


class KubernetesConfig(SourceConfig):
    meaningless: ClassVar[tuple[str, ...]] = ("aws_security_group", "aws_subnet_id", "spot_price")

    kubeconfig: SecretStr = Field(
        title="Kubeconfig",
        description="The output of kubectl config view --minify --flatten --raw, with a token or a client certificate.",
        json_schema_extra=PASTED,
    )
    namespace: ObjectName = Field(
        default="", title="Namespace", description="Where machines run. If empty, the kubeconfig's, or else default."
    )
    storage_class: ObjectName = Field(
        default="",
        title="Storage class",
        description="With one, a machine's home folder is a volume and the machine can be stopped.",
    )
    ssh_host: HostName = Field(
        default="",
        title="Host in ssh lines",
        description="A name or address that reaches the cluster's node ports. If empty, that of the machine's node.",
    )
    jump_host: JumpHost = ""
    mounts: Mounts = Field(
        default=(),
        title="Mounts",
        description="One a line: a volume claim, as datasets:/data:ro, or a folder of the node, as /nfs/{user}:/work.",
    )
    tolerations: Words = Field(
        default=(),
        title="Taints to tolerate",
        description="Such as dedicated=lab:NoSchedule, or only the key. GPU machines tolerate their GPU's taint.",
    )
    allowed_permission_sets: Words = Field(
        default=(),
        title="Service accounts for members",
        description="What members may give as a machine's permission set. Other machines get no token.",
        json_schema_extra=RARE,
    )
    first_port: Port = Field(
        default=0, title="First ssh port", description="Within the cluster's node ports. With 0 the cluster chooses."
    )
    last_port: Port = Field(default=0, title="Last ssh port", description="Each machine takes one, also while stopped.")
    default_image: ImageName = Field(
        default=DEFAULT_IMAGE,
        title="Default image",
        description="For machines that name no image and have no NVIDIA GPU. One that has sshd starts sooner.",
        json_schema_extra=RARE,
    )
    default_gpu_image: ImageName = Field(
        default=GPU_IMAGE,
        title="Default GPU image",
        description="For machines that name no image and have an NVIDIA GPU.",
        json_schema_extra=RARE,
    )
    allowed_images: AllowedImages = ()
    default_cpus: DefaultCpus = 1
    default_memory_gib: DefaultMemoryGib = 2
    default_disk_gib: float = Field(
        default=20,
        gt=0,
        title="Default volume size (GiB)",
        description="With a storage class, for a machine whose request leaves disk out.",
        json_schema_extra=RARE,
    )
    gpu_runtime_class: ObjectName = Field(
        default="",
        title="Runtime class for GPUs",
        description="Where the default runtime passes no GPU through. On k3s it is nvidia.",
        json_schema_extra=RARE,
    )
    gpu_model_label: str = Field(
        default="",
        max_length=317,
        title="GPU model label",
        description="The node label that names the GPU model, if it is none of the makers' or clouds' usual ones.",
        json_schema_extra=RARE,
    )

    @field_validator("kubeconfig")
    @classmethod
    def _is_usable(cls, text: SecretStr) -> SecretStr:
        _check_name(read_kubeconfig(text.get_secret_value()).namespace)
        return text

    @field_validator("tolerations")
    @classmethod
    def _are_taints(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        for text in texts:
            read_toleration(text)
        return texts

    @field_validator("mounts")
    @classmethod
    def _are_mountable(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        for mount in map(read_mount, lines):
            if not mount.origin.startswith("/"):
                _check_name(mount.origin)
            if f"{mount.target}/".startswith(f"{OUR_FILES}/"):
                raise ValueError(f"{OUR_FILES} holds a machine's own keys. Mount it somewhere else.")
        check_apart([read_mount(line) for line in lines])
        return lines

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if bool(self.first_port) != bool(self.last_port) or self.first_port > self.last_port:
            raise ValueError("Give both first_port and last_port, the lower one first, or leave both at 0.")
        if self.storage_class and any(read_mount(line).target == HOME for line in self.mounts):
            raise ValueError(f"With a storage_class {HOME} is the machine's own volume, so mounts cannot cover it.")
        return self

    @property
    def access(self) -> ClusterAccess:
        return read_kubeconfig(self.kubeconfig.get_secret_value())

    @property
    def machines_namespace(self) -> str:
        return self.namespace or self.access.namespace

    def secret_texts(self) -> Iterator[str]:
        yield from super().secret_texts()
        key = self.access.key
        lines = [line for line in key.splitlines() if len(line) > 20 and not line.startswith("-----")]
        yield from filter(None, (self.access.token, key, base64.b64encode(key.encode()).decode(), *lines))

    def home_of(self, node_name: str) -> str:
        """Stopping a machine that was made without a volume would lose its files, so that cannot change either."""
        place = f"{self.access.server}, namespace {self.machines_namespace}"
        return f"{place}, with volumes" if self.storage_class else place

    def member_values(self, field: str) -> Sequence[str]:
        return self.allowed_permission_sets if field == "instance_permission_set" else ()

    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        super().check_request(request, public_keys)
        machine = request.machine
        if (account := machine.instance_permission_set) and not re.fullmatch(_NAME, account):
            path = "machine.instance_permission_set"
            raise InvalidInput(f"{path} names a service account here, and this {_NAME_ADVICE}", path)
        if machine.image and not is_image_name(machine.image):
            raise InvalidInput("machine.image must be a container image, such as ubuntu:24.04.", "machine.image")
        if key := next((key for key in machine.metadata or () if not _LABEL_KEY.fullmatch(key)), None):
            raise InvalidInput(
                f"machine.metadata: Kubernetes does not allow the key “{key}”. "
                "Use up to 63 letters, digits and . _ - with a letter or digit at each end.",
                "machine.metadata",
            )
