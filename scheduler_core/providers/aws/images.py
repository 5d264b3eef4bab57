"""From an image's id or name to the image that boots."""

import re

from scheduler_core.providers.aws.api import Ec2
from scheduler_core.providers.aws.config import AwsConfig
from scheduler_core.providers.protocol import Denied, Json, Refused

_IMAGE_ID = re.compile(r"ami-[0-9a-f]{8,17}", re.IGNORECASE)
# Words in an image's name, and the user to whom its cloud-init gives the keys.
_LOGINS = (
    ("ubuntu", "ubuntu"),
    ("debian", "admin"),
    ("rocky", "rocky"),
    ("fedora", "fedora"),
    (r"amzn|al20\d\d|amazon linux|rhel|suse|almalinux", "ec2-user"),
)


def find_image(ec2: Ec2, config: AwsConfig, wanted: str, architecture: str, field: str) -> Json:
    """Never another image than the one asked for. `field` is where the name came from, to start a sentence."""
    if _IMAGE_ID.fullmatch(wanted):
        images = ec2.describe("images", "Images", {"image-id": [wanted.lower()]}, IncludeDeprecated=True)
        advice = "An image's id holds in one region only: check the id, or set machine.region."
    else:
        images = ec2.describe("images", "Images", {"name": [wanted]}, Owners=list(config.image_owners))
        advice = "Check its spelling and letter case, or add its owner to the source's image owners."
    if not (images := [image for image in images if image["State"] == "available"]):
        raise Denied(f"{field}, {wanted}, matches no image in {ec2.region}. {advice}")
    images = [image for image in images if image["RootDeviceType"] == "ebs" and not _is_windows(image)]
    if not images:
        raise Denied(f"{field}, {wanted}, is not a Linux image on an EBS disk. Choose one that is.")
    if not (images := [image for image in images if image["Architecture"] == architecture]):
        raise Refused(f"{field}, {wanted}, has no build for {architecture}. Change it, or machine.instance_type.")
    return max(images, key=lambda image: (image["CreationDate"], image.get("Name", "")))


def _is_windows(image: Json) -> bool:
    return str(image.get("Platform", "")).lower() == "windows"


def login_of(image: Json, default: str) -> str:
    return next((login for words, login in _LOGINS if re.search(words, image.get("Name", ""), re.IGNORECASE)), default)


def disks_of(image: Json, least_root_gib: int) -> dict[str, int]:
    """GiB by device. The image's other disks are listed too, so that they are encrypted and deleted like the root."""
    devices = image.get("BlockDeviceMappings", ())
    sizes = {device["DeviceName"]: device["Ebs"]["VolumeSize"] for device in devices if "Ebs" in device}
    root = image["RootDeviceName"]
    return {root: max(least_root_gib, sizes.pop(root, 0)), **sizes}
