"""What a launch will ask for. It is stored before the first RunInstances, so that every repeat asks for the same."""

import math
import re
from typing import Self

from pydantic import BaseModel

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.scheduling import is_spot
from scheduler_core.providers.aws.api import Ec2, tag_list
from scheduler_core.providers.aws.config import MAX_USER_DATA_BYTES, AwsConfig
from scheduler_core.providers.aws.hardware import architecture_of, gpus_of
from scheduler_core.providers.aws.images import disks_of, find_image, login_of
from scheduler_core.providers.aws.instances import client_token
from scheduler_core.providers.aws.network import choose_network
from scheduler_core.providers.cloud_config import DEFAULT_DISK_GIB
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.default_images import default_for, image_of
from scheduler_core.providers.protocol import AttemptSpec, Denied, Json, Refused
from scheduler_core.providers.tags import LOGIN_TAG, tags_of

_BURSTABLE = re.compile(r"t[2-9]")


class InstanceSettings(BaseModel, frozen=True):
    image_id: str
    image_name: str
    login: str
    disks_gib: dict[str, int]  # by device
    subnet_id: str
    group_id: str
    public_address: bool

    @classmethod
    def of(cls, image: Json, config: AwsConfig, subnet_id: str, group_id: str, disk_gib: float = 0) -> Self:
        return cls(
            image_id=image["ImageId"],
            image_name=image.get("Name", "an image"),
            login=login_of(image, config.default_login),
            disks_gib=disks_of(image, math.ceil(disk_gib or DEFAULT_DISK_GIB)),
            subnet_id=subnet_id,
            group_id=group_id,
            public_address=config.public_address,
        )

    @property
    def summary(self) -> str:
        return f"Launching {self.image_name} ({self.image_id}) with {sum(self.disks_gib.values()):,} GiB of disk"


def user_data_of(attempt: AttemptSpec, login: str) -> str:
    try:
        return user_data(attempt.public_keys, attempt.boot_script, login=login, max_bytes=MAX_USER_DATA_BYTES)
    except InvalidInput as error:  # its owner has saved more keys since the request was checked
        raise Denied(str(error)) from None


def make_plan(ec2: Ec2, config: AwsConfig, attempt: AttemptSpec, installation_id: str) -> InstanceSettings:
    """The shared security group, the one thing that this may create, comes last."""
    types = ec2.describe("instance_types", "InstanceTypes", {"instance-type": [attempt.instance_type]})
    if not types:
        raise Refused(f"AWS no longer offers {attempt.instance_type} in {ec2.region}.")
    wanted = image_of(attempt, default_for(config, gpus_of(types[0])))
    field = wanted.field if attempt.image else wanted.field.capitalize()
    image = find_image(ec2, config, wanted.name, architecture_of(types[0]), field)
    subnet_id, group_id = choose_network(ec2, config, attempt.request.machine, attempt.region, installation_id)
    return InstanceSettings.of(image, config, subnet_id, group_id, attempt.disk_gib)


def run_parameters(plan: InstanceSettings, attempt: AttemptSpec, installation_id: str) -> Json:
    tags = {"Name": attempt.name, **attempt.metadata, LOGIN_TAG: plan.login, **tags_of(installation_id, attempt.id)}
    tagged = ["instance", "volume", "network-interface"]
    disk = {"VolumeType": "gp3", "Encrypted": True, "DeleteOnTermination": True}
    interface = {"DeviceIndex": 0, "SubnetId": plan.subnet_id, "Groups": [plan.group_id], "DeleteOnTermination": True}
    parameters: Json = {
        "ClientToken": client_token(attempt),
        "MinCount": 1,
        "MaxCount": 1,
        "ImageId": plan.image_id,
        "InstanceType": attempt.instance_type,
        "UserData": user_data_of(attempt, plan.login),
        "BlockDeviceMappings": [
            {"DeviceName": device, "Ebs": disk | {"VolumeSize": gib}} for device, gib in sorted(plan.disks_gib.items())
        ],
        "NetworkInterfaces": [interface | {"AssociatePublicIpAddress": plan.public_address}],
        "MetadataOptions": {"HttpTokens": "required", "HttpEndpoint": "enabled"},
    }
    if _BURSTABLE.match(attempt.instance_type):
        # Most start as "unlimited", where a busy machine costs several times its price.
        parameters["CreditSpecification"] = {"CpuCredits": "standard"}
    if profile := attempt.request.machine.instance_permission_set:
        parameters["IamInstanceProfile"] = {"Arn" if profile.startswith("arn:") else "Name": profile}
    if is_spot(attempt.scheduling):
        parameters["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": _spot_options(attempt)}
        tagged.append("spot-instances-request")
    ordered_tags = tag_list(dict(sorted(tags.items())))
    return parameters | {"TagSpecifications": [{"ResourceType": kind, "Tags": ordered_tags} for kind in tagged]}


def can_stop(attempt: AttemptSpec) -> bool:
    """Of spot instances, AWS stops only those of a persistent request."""
    return not is_spot(attempt.scheduling) or attempt.scheduling.instance_termination_action == "STOP"


def _spot_options(attempt: AttemptSpec) -> Json:
    kind, on_interruption = ("persistent", "stop") if can_stop(attempt) else ("one-time", "terminate")
    options = {"SpotInstanceType": kind, "InstanceInterruptionBehavior": on_interruption}
    ceiling = attempt.request.machine.spot_price
    return options if ceiling is None else options | {"MaxPrice": f"{ceiling:.6f}"}
