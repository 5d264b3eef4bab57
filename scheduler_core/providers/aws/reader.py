"""What an AWS account can launch: one offer for each instance type in each zone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from scheduler_core.model.node import Node
from scheduler_core.model.source import Inventory
from scheduler_core.providers.aws.api import Ec2
from scheduler_core.providers.aws.config import MAX_FILTER_VALUES, AwsConfig
from scheduler_core.providers.aws.errors import AwsError
from scheduler_core.providers.aws.hardware import ARM, X86, architecture_of, offer_of
from scheduler_core.providers.aws.images import find_image
from scheduler_core.providers.aws.network import is_for_machines
from scheduler_core.providers.aws.plan import InstanceSettings, run_parameters
from scheduler_core.providers.aws.regions import region_of
from scheduler_core.providers.cloud_config import cloud_traits
from scheduler_core.providers.config import is_among
from scheduler_core.providers.default_images import ImageChoice, default_for, named_images, with_images
from scheduler_core.providers.protocol import AttemptSpec, Denied, Finding, Json, Refused, Site
from scheduler_core.providers.web import PAGE_SECONDS, patiently

CAVEATS = (
    "It counts as running once AWS says so. ssh answers about a minute later.",
    "A spot machine whose termination action is DELETE cannot be stopped.",
)
_NO_SUBNET = "{} has no subnet for machines that name none."
_LIST_SUBNETS = "List some under Subnets, or give the region a default VPC."


@dataclass(frozen=True, slots=True)
class AwsReader:
    config: AwsConfig
    site: Site

    def read(self) -> Inventory:
        config, offers, subnets, warnings = self.config, list[Node](), list[Json](), list[str]()
        for number, region in enumerate(config.whole_regions, 1):
            self.site.report_progress(f"{region}, region {number} of {len(config.whole_regions)}")
            ec2 = self._connect(region)
            here = self._subnets(ec2)
            subnets += here
            offers += self._offers(ec2, self._zones(here), warnings)
            if not any(is_for_machines(subnet, config) for subnet in here):
                warnings.append(f"{_NO_SUBNET.format(region)} {_LIST_SUBNETS}")
        traits = cloud_traits("EC2 instance", config.default_image, config.default_gpu_image, *CAVEATS)
        zones = tuple(sorted((subnet["SubnetId"], subnet["AvailabilityZone"]) for subnet in subnets))
        traits = replace(traits, subnet_zones=zones, stops_any_spot=False)
        inventory = Inventory(offers, traits=traits, warnings=[*warnings, *self._unmatched(offers, subnets)])
        return with_images(inventory, lambda offer: default_for(config, offer.gpus), self._has_image)

    def check(self) -> list[Finding]:
        """In the first region only, which keeps it quick. A reading covers the others."""
        ec2 = Ec2(self.config, self.site, self.config.whole_regions[0])
        findings = [Finding("good", f"Signed in to the AWS account {ec2.account}.")]
        subnets = [subnet for subnet in self._subnets(ec2) if is_for_machines(subnet, self.config)]
        if not subnets:
            findings.append(Finding("warn", _NO_SUBNET.format(ec2.region), _LIST_SUBNETS))
        images = []
        for name, field in named_images(self.config):
            try:
                images.append(find_image(ec2, self.config, name, X86, f"The setting {field}"))
                findings.append(Finding("good", f"In {ec2.region}, {field} is {images[-1].get('Name')}."))
            except Refused as refusal:
                findings.append(Finding("bad", str(refusal)))
        if subnets and images:
            findings.append(self._dry_run(ec2, subnets[0], images[0]))
        return [*findings, self.config.ssh_finding()]

    def _connect(self, region: str) -> Ec2:
        return patiently(lambda: Ec2(self.config, self.site, region, PAGE_SECONDS))

    def _has_image(self, image: ImageChoice, zone_group: str) -> bool:
        ec2 = self._connect(region_of(zone_group))
        try:
            patiently(lambda: find_image(ec2, self.config, image.name, X86, image.field))
        except (Refused, AwsError) as error:  # it may be for Arm alone, or we may not look
            return not isinstance(error, Denied)
        return True

    def _subnets(self, ec2: Ec2) -> list[Json]:
        subnets, places = _describe(ec2, "subnets", "Subnets", {}), self.config.regions
        return [subnet for subnet in subnets if ec2.region in places or subnet["AvailabilityZone"] in places]

    def _zones(self, subnets: list[Json]) -> set[str]:
        """An offer where no machine could be connected would only use up an attempt."""
        listed = {*self.config.subnets, *self.config.allowed_subnets} if self.config.subnets else None
        return {subnet["AvailabilityZone"] for subnet in subnets if listed is None or subnet["SubnetId"] in listed}

    def _offers(self, ec2: Ec2, zones: set[str], warnings: list[str]) -> list[Node]:
        patterns = [pattern.lower() for pattern in self.config.instance_types]
        listed = {"instance-type": patterns} if patterns else {}
        found = _describe(ec2, "instance_types", "InstanceTypes", listed)
        types = {one["InstanceType"]: one for one in found if self._is_offered(one)}
        names, places = sorted(types), set[tuple[str, str]]()
        for start in range(0, len(names), MAX_FILTER_VALUES):
            where = {"instance-type": names[start : start + MAX_FILTER_VALUES]}
            rows = _describe(
                ec2, "instance_type_offerings", "InstanceTypeOfferings", where, LocationType="availability-zone"
            )
            places |= {(row["InstanceType"], row["Location"]) for row in rows if row["Location"] in zones}
        try:
            spot_prices = _spot_prices(ec2, listed)
        except AwsError as error:
            spot_prices = {}
            warnings.append(f"Spot prices are unknown. {error}")
        return [offer_of(types[name], zone, spot_prices.get((name, zone))) for name, zone in sorted(places)]

    def _is_offered(self, instance_type: Json) -> bool:
        architectures = (X86, ARM) if self.config.arm_types else (X86,)
        # Some types are sold only in capacity blocks, which are booked ahead.
        is_sold = bool({"on-demand", "spot"}.intersection(instance_type["SupportedUsageClasses"]))
        return is_sold and architecture_of(instance_type) in architectures

    def _unmatched(self, offers: list[Node], subnets: list[Json]) -> Iterator[str]:
        names = {offer.instance_type or "" for offer in offers}
        arm = "" if self.config.arm_types else " Arm types are offered only with Offer Arm types."
        for pattern in self.config.instance_types:
            if not any(is_among(name, [pattern]) for name in names):
                yield f"No offer matches the instance type {pattern} in these regions.{arm}"
        for missing in sorted({*self.config.subnets, *self.config.allowed_subnets} - {s["SubnetId"] for s in subnets}):
            yield f"The subnet {missing} is in none of these regions."

    def _dry_run(self, ec2: Ec2, subnet: Json, image: Json) -> Finding:
        """With the tags and the disk of a real launch, since policies can turn on those."""
        where = {"vpc-id": [subnet["VpcId"]], "group-name": ["default"]}
        [group] = ec2.describe("security_groups", "SecurityGroups", where)
        plan = InstanceSettings.of(image, self.config, subnet["SubnetId"], group["GroupId"])
        named = (name.lower() for name in self.config.instance_types if not {"*", "?"} & set(name))
        attempt = AttemptSpec("test", "test", "", instance_type=next(named, "t3.micro"))
        try:
            ec2.call("run_instances", DryRun=True, **run_parameters(plan, attempt, self.site.installation_id))
        except AwsError as error:
            if error.code != "DryRunOperation":
                return Finding("warn", f"A dry run of a {attempt.instance_type} failed. {error}")
        return Finding("good", f"A dry run of a {attempt.instance_type} passed. It says nothing of quotas or capacity.")


def _spot_prices(ec2: Ec2, where: Mapping[str, list[str]]) -> dict[tuple[str, str], float]:
    """By type and zone. A history that starts now has the price in force, and perhaps the one before it."""
    where = {**where, "product-description": ["Linux/UNIX"]}
    rows = _describe(ec2, "spot_price_history", "SpotPriceHistory", where, StartTime=datetime.now(UTC))
    oldest_first = sorted(rows, key=itemgetter("Timestamp"))
    return {(row["InstanceType"], row["AvailabilityZone"]): float(row["SpotPrice"]) for row in oldest_first}


def _describe(ec2: Ec2, what: str, key: str, where: Mapping[str, list[str]], **parameters: Any) -> list[Json]:
    return patiently(lambda: ec2.describe(what, key, where, **parameters))
