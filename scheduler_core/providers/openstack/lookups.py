"""Images, networks and security groups by name or id.

An admin's login sees those of every project, so each look-up keeps to what our own project could use.
"""

import math
import re

from scheduler_core.formats.tabular.records import some
from scheduler_core.model.observation import SSH_PORT
from scheduler_core.providers.openstack.cloud import Cloud
from scheduler_core.providers.protocol import Denied, Json, ProviderError

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class NoSuchImage(Denied):
    """None that may be booted."""


def _by(name_or_id: str) -> dict[str, str]:
    return {"id": name_or_id.lower()} if _UUID.fullmatch(name_or_id) else {"name": name_or_id}


def find_image(cloud: Cloud, wanted: str) -> Json:
    config = cloud.config
    chosen_by_admin = wanted in (config.default_image, config.default_gpu_image)
    field = "the source's default image" if chosen_by_admin else "machine.image"
    images = [
        image for image in cloud.pages("image", "/images", "images", **_by(wanted)) if image["status"] == "active"
    ]
    if not (chosen_by_admin and "id" in _by(wanted)):
        images = [image for image in images if _is_open(cloud, image)]
    if len(images) > 1:
        raise Denied(f"The cloud has {len(images)} images named {wanted}. Set {field} to the id of one.")
    if not images:
        raise NoSuchImage(f"The cloud has no image {wanted} that is public or the project's own. Change {field}.")
    return images[0]


def least_size(image: Json) -> tuple[float, int]:
    """The GiB of memory and of disk below which Nova refuses a flavor for this image."""
    unpacked_bytes = max(image.get("size") or 0, image.get("virtual_size") or 0)
    return (image.get("min_ram") or 0) / 1024, max(image.get("min_disk") or 0, math.ceil(unpacked_bytes / 2**30))


def _is_open(cloud: Cloud, image: Json) -> bool:
    # A stopped machine's disk is an image in our project, and is for its owner alone.
    if (image.get("name") or "").endswith("-shelved") and image.get("instance_uuid"):
        return False
    return image.get("visibility") == "public" or cloud.is_project(image.get("owner"))


def find_network(cloud: Cloud) -> str:
    """Its id. Nova's own "auto" could make a network and a router, which would outlive the machine."""
    wanted = cloud.config.network
    listed = cloud.pages("network", "/networks", "networks", **(_by(wanted) if wanted else {}))
    own = [network for network in listed if cloud.is_project(network.get("project_id"))]
    found = listed if "id" in _by(wanted) else own or [network for network in listed if network.get("shared")]
    if len(found) > 1:
        choices = some(sorted(f"{network['name']} ({network['id']})" for network in found))
        raise Denied(f"Machines could join several networks: {choices}. Set the source's network to one of them.")
    if not found:
        raise Denied(f"The project has no network{wanted and f' {wanted}'}. Set the source's network.")
    return str(found[0]["id"])


def find_security_groups(cloud: Cloud) -> list[Json]:
    listed = cloud.pages("network", "/security-groups", "security_groups", project_id=cloud.project_id or None)
    groups = []
    for wanted in cloud.config.security_groups or ("default",):
        found = [group for group in listed if wanted in (group["id"], group["name"])]
        if len(found) != 1:
            problem = "several security groups named" if found else "no security group"
            raise Denied(f"The project has {problem} {wanted}. Change the source's security groups.")
        groups += found
    return groups


def check_ssh_rule(cloud: Cloud) -> None:
    """Raises ProviderError unless the machines' security groups let ssh in."""
    rules = [rule for group in find_security_groups(cloud) for rule in group["security_group_rules"]]
    # A rule for a group's own members serves only a jump host that is one of them.
    if not any(_lets_ssh_in(rule) and (cloud.config.jump_host or not rule.get("remote_group_id")) for rule in rules):
        raise ProviderError("None of the machines' security groups lets ssh in. Add a rule for TCP port 22.")


def _lets_ssh_in(rule: Json) -> bool:
    lowest, highest = rule.get("port_range_min") or 0, rule.get("port_range_max") or 65_535
    return (
        rule["direction"] == "ingress" and rule.get("protocol") in (None, "tcp", "6") and lowest <= SSH_PORT <= highest
    )
