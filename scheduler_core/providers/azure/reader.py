"""Reads what a subscription may run, and tests the connection."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from scheduler_core.model.node import Node
from scheduler_core.model.source import Inventory
from scheduler_core.providers.azure.arm import Arm
from scheduler_core.providers.azure.config import AzureConfig
from scheduler_core.providers.azure.images import default_on, find_image
from scheduler_core.providers.azure.names import ADDRESSES, DISKS, INTERFACES, NETWORKS, SECURITY_GROUPS, VMS
from scheduler_core.providers.azure.network import subnets_by_location
from scheduler_core.providers.azure.offers import boots_usual_images, offers_of
from scheduler_core.providers.cloud_config import cloud_traits
from scheduler_core.providers.default_images import ImageChoice, named_images, with_images
from scheduler_core.providers.protocol import CHECK_SECONDS, Denied, Finding, ProviderError, Site
from scheduler_core.providers.web import patiently

_ACTIONS = (
    *(f"{VMS}/{verb}" for verb in ("read", "write", "delete", "start/action", "deallocate/action")),
    *(f"{DISKS}/{verb}" for verb in ("read", "write", "delete")),
    *(f"{kind}/{verb}" for kind in (INTERFACES, ADDRESSES) for verb in ("read", "write", "delete", "join/action")),
    *(f"{SECURITY_GROUPS}/{verb}" for verb in ("read", "write", "join/action")),
)
_OWN_NETWORK_ACTIONS = tuple(f"{NETWORKS}/{verb}" for verb in ("read", "write", "subnets/join/action"))


class AzureReader:
    def __init__(self, config: AzureConfig, site: Site) -> None:
        self._config, self._site = config, site
        self._compute = f"{config.subscription_path}/providers/Microsoft.Compute"

    def read(self) -> Inventory:
        config, arm = self._config, Arm(self._config)
        subnets = patiently(lambda: subnets_by_location(arm, config))
        nodes, warnings = list[Node](), list[str]()
        for done, location in enumerate(config.regions):
            self._site.report_progress(f"{done} of {len(config.regions)} locations")
            obstacle = "has none of the source's subnets in its location" if subnets and location not in subnets else ""
            offers = self._offers(arm, location, obstacle, warnings)
            if not offers:
                warnings.append(f"No size in {location} matches the source's sizes, such as Standard_NC*.")
            nodes += offers
        caveat = "Sizes with Arm processors boot the source's Arm image, unless the request names one."
        traits = cloud_traits("Azure VM", config.default_image, config.default_gpu_image, caveat)

        def exists(image: ImageChoice, location: str) -> bool:
            try:
                return patiently(lambda: find_image(arm, config, image.name, location)) is not None
            except Denied:  # to look, which says nothing of the image
                return True

        inventory = Inventory(nodes, traits=traits, warnings=warnings)
        return with_images(inventory, lambda node: default_on(config, node.name, node.instance_type or ""), exists)

    def check(self) -> list[Finding]:
        arm = Arm(self._config, CHECK_SECONDS)
        return [self._rights(arm), *self._places(arm), self._config.ssh_finding()]

    def _offers(self, arm: Arm, location: str, obstacle: str, warnings: list[str]) -> list[Node]:
        skus = arm.every(f"{self._compute}/skus", filter=f"location eq '{location}'")
        sizes = {
            sku["name"]: sku
            for sku in skus
            if sku["resourceType"] == "virtualMachines" and location in map(str.lower, sku["locations"])
        }
        if not sizes:
            raise ProviderError(
                f"Azure lists no sizes in {location}. Check its spelling, and that the source's identity may read the "
                "subscription."
            )
        try:
            usages = arm.every(f"{self._compute}/locations/{location}/usages")
            quotas = {usage["name"]["value"].lower(): int(usage["limit"]) for usage in usages}
        except Denied as error:
            quotas = {}
            warnings.append(f"The quotas in {location} could not be read. {error}")
        names = filter(self._config.offers_type, sorted(sizes))
        if not self._config.instance_types:
            names = filter(lambda name: boots_usual_images(sizes[name]), names)
        return [offer for name in names for offer in offers_of(sizes[name], location, quotas, obstacle)]

    def _rights(self, arm: Arm) -> Finding:
        config = self._config
        grants = list(arm.every(f"{config.group_path}/providers/Microsoft.Authorization/permissions"))
        missing = [
            action
            for action in _ACTIONS + (() if config.subnets else _OWN_NETWORK_ACTIONS)
            if not any(
                _covers(grant["actions"], action) and not _covers(grant["notActions"], action) for grant in grants
            )
        ]
        if not missing:
            return Finding("good", f"Signed in, with the rights to run machines in {config.resource_group}.")
        fix = "Give the identity the roles Virtual Machine Contributor and Network Contributor on that group."
        return Finding("bad", f"Signed in, but {config.resource_group} does not allow {', '.join(missing)}.", fix)

    def _places(self, arm: Arm) -> Iterator[Finding]:
        config, subnets = self._config, subnets_by_location(arm, self._config)
        for location in config.regions:
            if subnets and location not in subnets:
                yield Finding("bad", f"None of the subnets is in {location}.", "Add one, or remove the location.")
        location = config.regions[0]
        for image, setting in named_images(config, "default_arm_image"):
            if find_image(arm, config, image, location) is None:
                title = AzureConfig.model_fields[setting].title
                yield Finding("bad", f"Azure has no image {image} in {location}.", f"Change {title}.")
            else:
                yield Finding("good", f"Found the image {image} in {location}.")


def _covers(patterns: list[str], action: str) -> bool:
    return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)
