"""The settings of the source `aws`, and the requests that it cannot serve."""

import re
from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from scheduler_core.model.requests.request import Request
from scheduler_core.providers.aws.regions import native_place, region_of
from scheduler_core.providers.cloud_config import CloudConfig, invalid
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.config import RARE, Lines, WebAddress, Words
from scheduler_core.providers.default_images import GpuImages
from scheduler_core.providers.guest import LOGIN_NAME

MAX_USER_DATA_BYTES = 16_384
MAX_USER_TAGS = 46  # of AWS's 50: the name, the login and our two marks take the rest
MAX_TAG_KEY_CHARACTERS = 128
MAX_FILTER_VALUES = 200
LEAST_SPOT_USD = 0.001
CANONICAL, DEEP_LEARNING = "099720109477", "898082745236"

_SUBNET = re.compile(r"subnet-[0-9a-f]+", re.IGNORECASE)
_PROFILE = re.compile(r"(arn:aws[a-z-]*:iam::\d{12}:instance-profile/(\S+/)?)?[\w+=,.@-]{1,128}", re.ASCII)


class AwsConfig(CloudConfig):
    meaningless = ()

    regions: Words = Field(
        default=("us-east-1",),
        title="Regions",
        description="Where machines may run, such as us-east-1. A zone, such as eu-west-1a, opens that zone alone.",
    )
    instance_types: Words = Field(
        default=(),
        title="Instance types",
        description="The types to offer, such as g4dn.* and t3.small. Empty for all of them, about 1,000 in each zone.",
    )
    access_key_id: str = Field(default="", title="Access key ID", description="For given credentials.")
    secret_access_key: SecretStr = Field(
        default=SecretStr(""), title="Secret access key", description="For given credentials."
    )
    session_token: SecretStr = Field(
        default=SecretStr(""), title="Session token", description="Only for temporary keys.", json_schema_extra=RARE
    )
    default_image: str = Field(
        default="ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-*-server-*",
        min_length=1,
        title="Default image",
        description="An image's id, or a name with * for any text. The newest that suits the type is taken.",
        json_schema_extra=RARE,
    )
    default_gpu_image: str = Field(
        default="Deep Learning*Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) *",
        min_length=1,
        title="Default GPU image",
        description="The same, for types with an NVIDIA GPU.",
        json_schema_extra=RARE,
    )
    gpu_images: GpuImages = ()
    image_owners: Words = Field(
        default=("self", CANONICAL, DEEP_LEARNING),
        title="Image owners",
        description="Images are found by name among these accounts only. "
        f"{CANONICAL} publishes Ubuntu, and {DEEP_LEARNING} AWS's deep learning images. "
        "Add amazon for Amazon Linux.",
        json_schema_extra=RARE,
    )
    default_login: str = Field(
        default="ubuntu",
        pattern=f"^{LOGIN_NAME.pattern}$",
        title="Default login",
        description="The user in ssh lines, for an image whose name does not tell its distribution.",
        json_schema_extra=RARE,
    )
    arm_types: bool = Field(
        default=False,
        title="Offer Arm types",
        description="Such as t4g and g5g. They need Arm images, and programs built for x86 do not run on them.",
        json_schema_extra=RARE,
    )
    subnets: Words = Field(
        default=(),
        title="Subnets",
        description="The ids of the subnets for machines that name none. Empty for each region's default VPC.",
        json_schema_extra=RARE,
    )
    allowed_subnets: Words = Field(
        default=(),
        title="Subnets for members",
        description="What members may give as machine.aws_subnet_id.",
        json_schema_extra=RARE,
    )
    allowed_security_groups: Lines = Field(
        default=(),
        title="Security groups for members",
        description="The ids or names that members may give as machine.aws_security_group, one on each line.",
        json_schema_extra=RARE,
    )
    endpoint_url: WebAddress = Field(
        default="",
        title="Endpoint",
        description="An address that answers for both EC2 and STS, such as an emulator's. Empty for AWS itself.",
        json_schema_extra=RARE,
    )

    @field_validator("regions")
    @classmethod
    def _are_places(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        places = tuple(dict.fromkeys(map(native_place, names)))
        if not [region_of(place) for place in places]:
            raise ValueError("Enter at least one region, such as us-east-1.")
        return places

    @field_validator("instance_types")
    @classmethod
    def _fit_one_filter(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if len(patterns) > MAX_FILTER_VALUES:
            raise ValueError(f"Enter at most {MAX_FILTER_VALUES} types. A pattern such as g4dn.* covers a family.")
        return patterns

    @field_validator("image_owners")
    @classmethod
    def _are_owners(cls, owners: tuple[str, ...]) -> tuple[str, ...]:
        """With no owner at all, AWS would search everybody's images."""
        owners = tuple(owner.lower() for owner in owners)
        if not owners or not all(re.fullmatch(r"[0-9]{12}|self|amazon|aws-marketplace", owner) for owner in owners):
            raise ValueError("Enter at least one owner: an account's 12 digits, self, amazon or aws-marketplace.")
        return owners

    @field_validator("subnets", "allowed_subnets")
    @classmethod
    def _are_subnets(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(_SUBNET.fullmatch, ids)):
            raise ValueError("Enter subnets by their ids, such as subnet-0a1b2c3d.")
        return tuple(subnet.lower() for subnet in ids)

    @model_validator(mode="after")
    def _has_its_keys(self) -> Self:
        if self.credentials == "given" and not (self.access_key_id and self.secret_access_key.get_secret_value()):
            raise ValueError("Enter access_key_id and secret_access_key, or set credentials to environment.")
        return self

    @property
    def whole_regions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(region_of, self.regions)))

    def home_of(self, node_name: str) -> str:
        """A machine keeps its own region, and the account is pinned at first contact."""
        return self.endpoint_url

    def member_values(self, field: str) -> Sequence[str]:
        lists = {"aws_security_group": self.allowed_security_groups, "aws_subnet_id": self.allowed_subnets}
        return lists.get(field) or super().member_values(field)

    def check_request(self, request: Request, public_keys: Sequence[str] = ()) -> None:
        super().check_request(request, public_keys)
        machine = request.machine
        if machine.aws_subnet_id and not _SUBNET.fullmatch(machine.aws_subnet_id):
            raise invalid("machine.aws_subnet_id", "must be a subnet's id, such as subnet-0a1b2c3d")
        if machine.instance_permission_set and not _PROFILE.fullmatch(machine.instance_permission_set):
            raise invalid(
                "machine.instance_permission_set", "must be the ARN or name of an instance profile, not a role's"
            )
        if machine.spot_price is not None and machine.spot_price <= LEAST_SPOT_USD:
            raise invalid(
                "machine.spot_price", f"must be more than ${LEAST_SPOT_USD} on AWS. Leave it out for no ceiling"
            )
        _check_tags(machine.metadata or {})
        user_data(public_keys, machine.startup_script or "", login=self.default_login, max_bytes=MAX_USER_DATA_BYTES)


def _check_tags(tags: Mapping[str, str]) -> None:
    if len(tags) > MAX_USER_TAGS:
        raise invalid("machine.metadata", f"may have {MAX_USER_TAGS} entries on AWS, and has {len(tags)}")
    if any(key.lower().startswith("aws:") for key in tags):
        raise invalid("machine.metadata", "must have no key that starts with aws:, which AWS keeps for itself")
    if any(len(key) > MAX_TAG_KEY_CHARACTERS for key in tags):
        raise invalid("machine.metadata", f"must have keys of at most {MAX_TAG_KEY_CHARACTERS} characters on AWS")
