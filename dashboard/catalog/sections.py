"""Every field of a request as a control, with its words, in the order and groups that the form shows."""

from typing import NamedTuple

from dashboard.catalog import typed_text
from dashboard.catalog.controls import (
    Control,
    Flag,
    Pick,
    QueryBuilder,
    Ticks,
    Typed,
    duration,
    ids,
    models,
    number,
    pairs,
)
from scheduler_core.lifecycle.steps import MAX_RESTARTS
from scheduler_core.providers.registry import KINDS


class Section(NamedTuple):
    title: str
    controls: list[Control]
    folded: bool = False  # rarely used
    note: str = ""


_CLOUDS = {"": "Any"} | {name: kind.label for name, kind in KINDS.items()}
_POLICIES = {
    "": "Default",
    "headroom": "Keep headroom for others",
    "cheapest": "Cheapest",
    "spread": "Spread out",
    "first_fit": "First fit",
}

_TEMPLATE = Pick("template", "Template", "Fields that you leave empty come from it.", {"": "None"}, wide=True)
_RESOURCES: list[Control] = [
    number("resources.gpus", "GPUs", "Whole, or a share such as 0.5."),
    models("resources.gpu_models", "GPU model", "Any of these, such as A100, H100."),
    number("resources.gpu_memory_gib", "GPU memory", "At least this on each card.", "GiB"),
    number("resources.cpus", "CPUs", "Held for the machine."),
    number("resources.memory_gib", "Memory", "Held for the machine.", "GiB"),
    number("resources.disk_gib", "Disk", "Held for the machine.", "GiB"),
]
_PLACE: list[Control] = [
    Typed("machine.region", "Region", "Such as eu-west or us-east-1a."),
    number("filters.max_usd_per_hour", "Price cap", "Unpriced nodes drop out.", "$/h"),
    Pick("policy", "Ranking", "Which node comes first.", _POLICIES),
    Ticks("filters.sources", "Sources", "With none ticked, all are searched.", wide=True),
]
_CONDITIONS: list[Control] = [
    Typed(
        "hints.queries",
        "Conditions on the node",
        "Figures describe the node before your machine joins it.",
        read=typed_text.read_json,
        write=typed_text.show_json,
        example='[">=", "$free_gpus", 2]',
        rows=3,
        widget=QueryBuilder,
    ),
    Typed(
        "scheduling.node_affinities",
        "Label rules",
        "One to a line, and all must hold: “team in vision, speech” or “rack not in a”.",
        read=typed_text.read_rules,
        write=typed_text.show_rules,
        rows=2,
    ),
]
_MACHINE: list[Control] = [
    Typed("machine.name", "Machine name", "Shown in lists."),
    Typed("machine.image", "Image", "Empty for the source's default.", example="ubuntu:24.04"),
    Typed("machine.machine_id", "Your reference", "To look it up by in scripts."),
    pairs("machine.metadata", "Tags", "Kept with the machine, such as team=vision, job=42."),
    Typed("machine.startup_script", "Start-up script", "Runs once, at the first start.", example="#!/bin/sh", rows=4),
    Typed(
        "machine.command",
        "Command",
        "Makes it a job: runs after the script, and the machine ends when this does.",
        example="python train.py --seed $NODEYARD_INDEX",
        rows=2,
    ),
    Typed(
        "machine.env",
        "Variables and secrets",
        "One NAME=value to a line, for logins, the script, the command and apps. Stored encrypted.",
        read=typed_text.read_env,
        write=typed_text.show_env,
        example="HF_TOKEN=…",
        rows=2,
    ),
    Typed(
        "machine.apps",
        "Apps",
        "Buttons on its page, one to a line: a name, a port and the command that starts it. “jupyter” is built in.",
        read=typed_text.read_apps,
        write=typed_text.show_apps,
        example="tensorboard 6006 tensorboard --logdir runs",
        rows=2,
    ),
    Typed(
        "machine.ssh_private",
        "Private SSH key",
        "Only its public half is kept. Leave it empty to log in with your saved keys, or with one made for you.",
        rows=2,
    ),
]
_LIFETIME: list[Control] = [
    duration(
        "scheduling.max_run_duration", "Time limit", "Such as 8h or 2d. Stop and Start renew it, even when locked."
    ),
    Pick(
        "scheduling.provisioning_model",
        "Spot",
        "Gives way to a standard machine, after notice.",
        {"": "Default", "STANDARD": "No", "SPOT": "Yes"},
    ),
    Pick(
        "scheduling.instance_termination_action",
        "When it ends",
        "With its command, at the time limit, or when it gives way.",
        {"": "Automatic", "STOP": "Stop, keep files", "DELETE": "Delete"},
    ),
    duration("scheduling.idle_timeout", "Stop when idle", "After this long without work. It keeps its files."),
    duration("scheduling.notice", "Notice", "Time to save its work before Nodeyard ends it. 30s, or up to 15m."),
]
_RESTARTS: list[Control] = [
    Pick(
        "scheduling.automatic_restart",
        "After a failure",
        f"Its own or its node's. Up to {MAX_RESTARTS} restarts in a row, and none for spot.",
        {"": "Automatic", "true": "Restart", "false": "Stay stopped"},
    ),
    Pick(
        "scheduling.on_host_maintenance",
        "During maintenance",
        "When its node is drained. Spot and GPU machines cannot move.",
        {"": "Automatic", "MIGRATE": "Move", "TERMINATE": "Stop"},
    ),
    Pick(
        "scheduling.preemptible",
        "Preemptible",
        "The older kind of spot, limited to 24 hours.",
        {"": "Automatic", "true": "Yes", "false": "No"},
    ),
    duration("machine.timeouts.create", "Time to start", "It fails if not running by then. Empty for 20m."),
    duration("machine.timeouts.delete", "Time to delete", "After this it is overdue, and deleting goes on."),
    number("scheduling.min_node_cpus", "Guaranteed CPUs", "In a node group that overcommits. Needs a label rule."),
]
_NEIGHBOURS: list[Control] = [
    Pick("hints.group", "Server group", "Joins a group that keeps its machines together or apart.", {"": "None"}),
    Typed("hints.target_cell", "Cell", "The rack or capacity that the node is in."),
    Typed("hints.build_near_host_ip", "Subnet", "Such as 192.0.2.0/25. An address alone means its /24."),
    ids("hints.same_hosts", "On a node with", "Ids of machines or workloads. The node holds at least one."),
    ids("hints.different_hosts", "Not on a node with", "Ids of machines or workloads. The node holds none."),
    pairs("machine.kubernetes_node_selector", "Node labels", "The node has each of these, such as disk=nvme, rack=a."),
    pairs("hints.additional_properties", "Extra hints", "Passed to OpenStack as they are. Elsewhere, node labels."),
]
_HARDWARE: list[Control] = [
    Typed("filters.country", "Country", "Its English name or its code, such as Belgium or BE."),
    Typed("filters.city", "City", "The whole name, in any letter case."),
    Typed("filters.gpu_vendor_name", "GPU maker", "Part of its name, such as nvidia."),
    Typed("filters.gpu_device_name", "GPU name", "Part of the name as reported, such as SXM4."),
    Typed("filters.gpu_vendor_id", "GPU maker's id", "Part of the card's PCI id, such as 10de."),
    Typed("filters.gpu_device_id", "GPU device id", "Part of the card's PCI id, such as 2204."),
    number("filters.mru", "Free memory", "At least this, without holding it.", "GiB"),
    number("filters.sru", "Free SSD", "At least this, without holding it.", "GiB"),
    number("filters.hru", "Free hard disk", "At least this, without holding it.", "GiB"),
    Flag("filters.has_gpu", "Has a GPU", "Free or not."),
    Flag("filters.gpu_available", "Has an idle GPU", "A card that nobody uses."),
]
_CLOUD: list[Control] = [
    Pick("machine.cloud", "Kind of source", "A paid cloud is used only when it is named.", _CLOUDS),
    Typed("machine.instance_type", "Instance type", "A size such as m or m+t4, or a cloud's own type."),
    Typed("machine.instance_gpu", "GPU to add", "Joins the instance type, such as t4."),
    number("machine.spot_price", "Highest spot price", "Empty for up to the standard price.", "$/h"),
    Typed("machine.aws_security_group", "AWS security group", "The firewall rules, by id or name."),
    Typed("machine.aws_subnet_id", "AWS subnet", "Its id, which starts with subnet-."),
    Typed(
        "machine.instance_permission_set",
        "Cloud identity",
        "The instance profile, service account or managed identity that the machine acts as.",
        wide=True,
    ),
]
_FARM: list[Control] = [
    Typed("filters.farm_name", "Farm name", "A farm is one owner's group of nodes."),
    ids("filters.farm_ids", "Farm numbers", "Any of these, such as 1, 42.", wide=False),
    Typed("filters.certification_type", "Certification", "Certified, or Diy for a self-built node."),
    number("filters.node_id", "Node number", "The grid's own number for one node."),
    number("filters.twin_id", "Twin number", "The node's own account on the grid."),
    Flag("filters.rentable", "Can be rented", "The whole node is on offer now."),
    Flag("filters.rented", "Is rented", "By this source's account."),
    Flag("filters.dedicated", "Has one tenant at most", "Idle, rented, or only ever rented whole."),
]
_NETWORK: list[Control] = [
    number("filters.free_ips", "Public IPv4 addresses", "At least this many free for machines."),
    Flag("filters.ipv4", "Reachable over IPv4", "The node itself has a public address."),
    Flag("filters.ipv6", "Reachable over IPv6", "The node itself has a public address."),
    Flag("filters.domain", "Web gateway", "The node has a public domain name."),
    Flag("filters.wireguard", "WireGuard", "Can join a private network."),
    Flag("filters.ygg", "Yggdrasil", "Can join that IPv6 overlay network."),
]
_GRID_ONLY = "Only nodes of the ThreeFold Grid have these facts, so setting one leaves out all others."

SECTIONS = [
    Section("Start from", [_TEMPLATE]),
    Section("Resources", _RESOURCES),
    Section("Time limit and spot", _LIFETIME),
    Section("Place and price", _PLACE),
    Section("Conditions", _CONDITIONS),
    Section("Machine", _MACHINE),
    Section("Restarts, maintenance and timeouts", _RESTARTS, folded=True),
    Section("Neighbours and labels", _NEIGHBOURS, folded=True),
    Section("Location and hardware", _HARDWARE, folded=True),
    Section("Cloud", _CLOUD, folded=True),
    Section("Farm and rental", _FARM, folded=True, note=_GRID_ONLY),
    Section("Network", _NETWORK, folded=True, note=_GRID_ONLY),
]
