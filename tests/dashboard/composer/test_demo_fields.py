"""Every field of the form, typed as a user would, against the demo fleet through the real engine."""

from dashboard.catalog.request_form import CONTROLS
from dashboard.composer.draft import Draft, texts_of
from dashboard.composer.forms import ComposerForm
from dashboard.fleet.cache import current_fleet
from dashboard.overview.demo import add_demo
from scheduler_core.placement.schedule import count_matches
from scheduler_core.providers.demo import demo_inventory
from tests.fixtures import host

DEMO = demo_inventory()
GROUPS = {group.name: group for group in DEMO.server_groups}
GRID = next(node.grid for node in DEMO.nodes if node.grid and node.status == "up")
FLAGS = "has_gpu gpu_available rentable rented dedicated ipv4 ipv6 domain wireguard ygg"
NARROWING = dict.fromkeys(FLAGS.split(), "on") | {
    "gpus": "2",
    "gpu_models": "A100",
    "gpu_memory_gib": "80",
    "cpus": "48",
    "memory_gib": "256",
    "disk_gib": "5000",
    "region": "us-east",
    "max_usd_per_hour": "1",
    "queries": '["and", [">=", "$free_ram_mb", 65536], ["<", "$num_instances", 4]]',
    "node_affinities": "team in vision, speech",
    "group": GROUPS["postgres"].id,
    "target_cell": "gnt-a",
    "build_near_host_ip": "192.0.2.0/25",
    "same_hosts": GROUPS["postgres"].members[0],
    "different_hosts": GROUPS["postgres"].members[0],
    "kubernetes_node_selector": "network=infiniband",
    "additional_properties": "env=production",
    "country": "belgium",
    "city": "Tokyo",
    "gpu_vendor_name": "amd",
    "gpu_device_name": "SXM4",
    "gpu_vendor_id": "10de",
    "gpu_device_id": "2204",
    "mru": "256",
    "sru": "2000",
    "hru": "4000",
    "instance_type": "g4dn.xlarge",
    "instance_gpu": "t4",
    "farm_name": "demo-danube",
    "farm_ids": "2",
    "certification_type": "Certified",
    "node_id": str(GRID.node_id),
    "twin_id": str(GRID.twin_id),
    "free_ips": "1",
}
# These say how the machine runs or how nodes rank, and rule no node out.
NEUTRAL = {
    "policy": "spread",
    "machine_name": "train",
    "image": "ubuntu:24.04",
    "apps": "jupyter",
    "machine_id": "job-42",
    "metadata": "team=vision",
    "startup_script": "echo hello",
    "command": "echo hello",
    "env": "TOKEN=x",
    "max_run_duration": "8h",
    "notice": "2m",
    "idle_timeout": "4h",
    "provisioning_model": "SPOT",
    "instance_termination_action": "DELETE",
    "automatic_restart": "false",
    "on_host_maintenance": "TERMINATE",
    "preemptible": "true",
    "min_node_cpus": "2",
    "spot_price": "0.5",
    "aws_security_group": "sg-1",
    "aws_subnet_id": "subnet-1",
    "create_timeout": "20m",
    "delete_timeout": "20m",
    "instance_permission_set": "trainer",
}
NEEDS = {
    "instance_termination_action": {"max_run_duration": "8h"},
    "spot_price": {"provisioning_model": "SPOT"},
    "min_node_cpus": {"node_affinities": "tier in dev", "cpus": "4"},
}


def test_every_field_can_be_tried_on_the_demo_fleet(member, load, private_key):
    def count(texts):
        form = ComposerForm(Draft.of(member, texts_of(texts)))
        assert form.is_valid(), form.errors
        with current_fleet() as fleet:
            return count_matches(fleet, form.resolved.request)

    add_demo()
    online = count({})
    more = [("instance_type", "m+t4"), ("gpus", "0.5"), ("region", "eu-west"), ("group", GROUPS["feature-store"].id)]
    counts = {(name, text): count({name: text}) for name, text in [*NARROWING.items(), *more]}
    assert {field: found for field, found in counts.items() if not 0 < found < online} == {}
    for name, text in (NEUTRAL | {"ssh_private": private_key}).items():
        assert count({name: text} | NEEDS.get(name, {})) == count(NEEDS.get(name, {})) > 0, name

    # The demo is one source, of one kind.
    load("other", host("elsewhere"))
    assert (count({"sources": "demo"}), count({"cloud": "file"})) == (online, online + 1)
    assert {*NARROWING, *NEUTRAL, "ssh_private", "sources", "cloud", "template"} == CONTROLS.keys()
