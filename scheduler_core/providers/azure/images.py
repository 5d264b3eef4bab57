"""Which image a machine boots, and whether Azure has it."""

from scheduler_core.providers.azure.arm import Arm
from scheduler_core.providers.azure.config import AzureConfig
from scheduler_core.providers.azure.offers import cards_of, is_arm
from scheduler_core.providers.default_images import ImageChoice, default_for, image_of
from scheduler_core.providers.protocol import AttemptSpec, Denied, Json, Refused


def default_on(config: AzureConfig, offer_name: str, size: str) -> ImageChoice | None:
    if not (cards := cards_of(size)) and is_arm(offer_name):
        return ImageChoice(config.default_arm_image, "default_arm_image")
    return default_for(config, cards)


def image_for(attempt: AttemptSpec, config: AzureConfig) -> ImageChoice:
    return image_of(attempt, default_on(config, attempt.node_name, attempt.instance_type))


def check_image(arm: Arm, config: AzureConfig, attempt: AttemptSpec) -> None:
    choice = image_for(attempt, config)
    image, field = choice.name, choice.field
    if (facts := find_image(arm, config, image, attempt.region)) is None:
        raise Denied(f"Azure has no image {image} in {attempt.region}. Change {field}.")
    if facts.get("osDiskImage", {}).get("operatingSystem") == "Windows":
        raise Denied(f"The image {image} is not Linux. Change {field}.")
    if facts.get("plan"):
        raise Denied(f"The image {image} needs a Marketplace purchase, which Nodeyard does not make. Change {field}.")
    if (facts.get("architecture") == "Arm64") != is_arm(attempt.node_name):
        raise Refused(f"The image {image} is not for the processors of {attempt.instance_type}. Change {field}.")


def find_image(arm: Arm, config: AzureConfig, image: str, location: str) -> Json | None:
    publisher, offer, sku, version = image.split(":")
    versions = (
        f"{config.subscription_path}/providers/Microsoft.Compute/locations/{location}"
        f"/publishers/{publisher}/artifacttypes/vmimage/offers/{offer}/skus/{sku}/versions"
    )
    if version.lower() == "latest":
        if not (newest := arm.get(versions, top="1", orderby="name desc")):
            return None
        version = newest[0]["name"]
    found = arm.get(f"{versions}/{version}")
    return dict(found.get("properties", {})) if found else None
