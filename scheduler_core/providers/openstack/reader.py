"""Reading a cloud's hosts, servers, groups and flavors."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from scheduler_core.formats.tabular.records import some
from scheduler_core.model.node import ServerGroup
from scheduler_core.model.source import Inventory, MissingImage, Shape, Traits
from scheduler_core.providers.openstack import rights
from scheduler_core.providers.openstack.cloud import PAGE_SIZE, Cloud, CloudRejected
from scheduler_core.providers.openstack.config import OpenStackConfig
from scheduler_core.providers.openstack.flavors import EPHEMERAL, list_flavors, shapes_of
from scheduler_core.providers.openstack.hosts import Surroundings, node_of
from scheduler_core.providers.openstack.lookups import NoSuchImage, check_ssh_rule, find_image, find_network, least_size
from scheduler_core.providers.openstack.placement import ResourceProvider, read_trees
from scheduler_core.providers.openstack.servers import Server, list_servers
from scheduler_core.providers.protocol import Finding, Json, ProviderError, Site

CHECK_SECONDS = 25
NO_CPUS = "has no CPUs in Placement"

T = TypeVar("T")


class OpenStackReader:
    def __init__(self, config: OpenStackConfig, site: Site) -> None:
        self.config, self.site = config, site

    def read(self) -> Inventory:
        cloud = Cloud(self.config, self.site)
        try:
            return _Reading(cloud).inventory()
        except CloudRejected as error:
            if not rights.is_forbidden(error) or not (missing := rights.missing_rights(cloud)):
                raise
            raise ProviderError(f"The user may not {', '.join(map(str, missing))}. {rights.FIX}") from None

    def check(self) -> list[Finding]:
        cloud = Cloud(self.config, self.site, CHECK_SECONDS)
        project_id, roles = cloud.login
        findings = [Finding("good", f"Logged in to the project {project_id}.")] if project_id else []
        missing = rights.missing_rights(cloud)
        for right in missing:
            findings.append(Finding("bad" if right.essential else "warn", f"The user may not {right}.", rights.FIX))
        if not missing:
            findings.append(Finding("good", "The user may read hypervisors, Placement and all servers."))
        if roles and "admin" not in roles:
            text = f"Without the admin role, a launch is by default not allowed to name its host ({rights.TO_LAUNCH})."
            findings.append(Finding("warn", text, rights.FIX))
        if not cloud.entry.verify:
            fix = "Remove that line from the clouds.yaml, and paste the CA certificate."
            findings.append(Finding("warn", "The clouds.yaml turns the check of certificates off.", fix))
        return [*findings, *self._check_launching(cloud)]

    def _check_launching(self, cloud: Cloud) -> Iterator[Finding]:
        """Only warnings, since a cloud may be there to be searched."""
        images = dict.fromkeys(filter(None, (self.config.default_image, self.config.default_gpu_image)))
        if not self.config.default_image:
            yield Finding("warn", "There is no default image, so every launch must name one.", "Set a default image.")
        for image in images:
            yield _finding(partial(find_image, cloud, image), f"The image {image} is there.")
        yield _finding(lambda: find_network(cloud), "The machines' network is there.")
        yield _finding(lambda: check_ssh_rule(cloud), "The security groups let ssh in.")


def _finding(attempt: Callable[[], object], success: str) -> Finding:
    try:
        attempt()
    except ProviderError as error:
        return Finding("warn", str(error))
    return Finding("good", success)


class _Reading:
    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.warnings: list[str] = []

    def inventory(self) -> Inventory:
        cloud = self.cloud
        hypervisors = cloud.pages("compute", "/os-hypervisors/detail", "hypervisors")
        # Before the servers: the other way round, a machine launched in between would not be known as ours.
        trees = read_trees(cloud)
        flavors = list_flavors(cloud)
        shapes, left_out = shapes_of(flavors, trees.values(), cloud.config)
        around = self._surroundings(trees, any(shape.host_type for shape in shapes))
        found = {
            hypervisor["hypervisor_hostname"]: node_of(hypervisor, trees.get(hypervisor["id"], ()), around)
            for hypervisor in sorted(hypervisors, key=lambda hypervisor: hypervisor["hypervisor_hostname"])
        }
        if unknown := [name for name, node in found.items() if node is None]:
            self.warnings.append(f"Placement gives no CPUs for these hosts, so they offer nothing: {some(unknown)}.")
        return Inventory(
            [node for node in found.values() if node],
            self._groups(around.workload_ids),
            self._traits(shapes, flavors),
            dict.fromkeys(unknown, NO_CPUS),
            [*self.warnings, *left_out],
        )

    def _surroundings(self, trees: Mapping[str, Sequence[ResourceProvider]], sizes_matter: bool) -> Surroundings:
        cloud = self.cloud
        servers = self._if_allowed(rights.ALL_SERVERS, lambda: list_servers(cloud, all_tenants="1"))
        servers = list_servers(cloud) if servers is None else servers
        servers_on: dict[str, list[Server]] = defaultdict(list)
        # A twin from a race keeps its own id, so that its capacity counts too. So does one that outgrew its claim.
        first_of: dict[str, str] = {}
        for server in servers:
            servers_on[server.node].append(server)
            if server.attempt_id and not server.resized_to:
                first_of.setdefault(server.attempt_id, server.id)
        pools = [provider for tree in trees.values() for provider in tree if "DISK_GB" in provider.stock]
        return Surroundings(
            cloud.config,
            cloud.region,
            {server.id: server for server in servers},
            servers_on,
            {server_id: attempt_id for attempt_id, server_id in first_of.items()},
            self._project_names(),
            self._labels(),
            {host_id: pool for pool in pools for host_id in pool.serves},
            sizes_matter,
        )

    def _if_allowed(self, right: rights.Right, call: Callable[[], T]) -> T | None:
        try:
            return call()
        except CloudRejected as error:
            if not rights.is_forbidden(error):
                raise
            self.warnings.append(f"The user may not {right}. {rights.FIX}")
            return None

    def _project_names(self) -> dict[str, str]:
        """Without them, owners are shown by id."""
        if self.cloud.project_id:
            with suppress(CloudRejected):
                return {
                    project["id"]: project["name"] for project in self.cloud.get("identity", "/projects")["projects"]
                }
        return {}

    def _labels(self) -> dict[str, dict[str, str]]:
        listed = self._if_allowed(rights.AGGREGATES, lambda: self.cloud.get("compute", "/os-aggregates"))
        labels: dict[str, dict[str, str]] = defaultdict(dict)
        for aggregate in sorted(listed["aggregates"] if listed else (), key=lambda aggregate: aggregate["name"]):
            for host in aggregate["hosts"] or ():
                labels[host] |= aggregate["metadata"] or {}
        return labels

    def _groups(self, ours: Mapping[str, str]) -> list[ServerGroup]:
        """The project's own: a machine that joined another project's group would bind that project's servers."""
        groups: dict[str, Json] = {}
        while True:
            known = len(groups)
            page = self.cloud.get("compute", "/os-server-groups", limit=PAGE_SIZE, offset=known)["server_groups"]
            groups |= {group["id"]: group for group in page}
            if len(groups) == known:
                break
        return [
            ServerGroup(
                group["id"],
                group["name"],
                group["policy"],
                int(group["rules"].get("max_server_per_host", 0)) or None,
                tuple(sorted(member for member in group["members"] if member not in ours)),
            )
            for group in groups.values()
        ]

    def _traits(self, shapes: tuple[Shape, ...], flavors: Sequence[Json]) -> Traits:
        config, names = self.cloud.config, {shape.name for shape in shapes}
        caveats = ["A machine shows as running once Nova has started it, and ssh answers when it has booted."]
        names_by_use = {False: config.default_image, True: config.default_gpu_image or config.default_image}
        images = {name: self._default_image(name) for name in dict.fromkeys(names_by_use.values()) if name}
        missing = [
            MissingImage(name, for_gpus) for for_gpus, name in names_by_use.items() if name and images[name] is None
        ]
        memory_gib, disk_gib = least_size(images.get(config.default_image) or {})
        if any(flavor.get(EPHEMERAL) and flavor["name"] in names for flavor in flavors):
            caveats.append("A stop keeps the root disk, and empties a flavor's ephemeral disk.")
        return Traits(
            launches=bool(shapes),
            runtime="OpenStack server",
            caveats=tuple(caveats),
            default_cpus=config.default_cpus,
            default_memory_gib=max(config.default_memory_gib, memory_gib),
            default_disk_gib=max(config.default_disk_gib, disk_gib),
            shapes=shapes,
            default_image=config.default_image,
            default_gpu_image=names_by_use[True],
            missing_images=tuple(missing),
        )

    def _default_image(self, name: str) -> Json | None:
        """None if it is gone, and empty if Glance does not tell: a cloud's hosts can be searched without it."""
        try:
            return find_image(self.cloud, name)
        except ProviderError as error:
            self.warnings.append(str(error))
            return None if isinstance(error, NoSuchImage) else {}
