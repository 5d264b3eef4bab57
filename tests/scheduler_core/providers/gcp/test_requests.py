"""What is sent to make an instance. The stand-in also judges each body by Google's rules."""

import pytest

from scheduler_core.model.node import Gpu
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.gcp.hardware import boot_disk_type
from scheduler_core.providers.protocol import Denied, Refused
from tests.scheduler_core.providers.contract import reach

STANDARD = {"provisioningModel": "STANDARD", "preemptible": False, "automaticRestart": True}
RECLAIMABLE = {"preemptible": True, "automaticRestart": False, "onHostMaintenance": "TERMINATE"}
SPOT = RECLAIMABLE | {"provisioningModel": "SPOT"}
LIMIT = {"maxRunDuration": {"seconds": "3600"}, "instanceTerminationAction": "STOP"}


@pytest.mark.parametrize(
    ("offer", "given", "sent"),
    [
        ("n2-standard-2", {}, STANDARD | {"onHostMaintenance": "MIGRATE"}),
        ("n2-standard-2", {"preemptible": True}, RECLAIMABLE),
        ("n2-standard-2", {"provisioning_model": "SPOT"}, SPOT | {"instanceTerminationAction": "STOP"}),
        (
            "n2-standard-2",
            {"provisioning_model": "SPOT", "max_run_duration": "1h", "instance_termination_action": "DELETE"},
            SPOT | LIMIT | {"instanceTerminationAction": "DELETE"},
        ),
        (
            "n2-standard-2",
            {"automatic_restart": False, "on_host_maintenance": "TERMINATE", "max_run_duration": 3599.5},
            STANDARD | LIMIT | {"automaticRestart": False, "onHostMaintenance": "TERMINATE"},
        ),
        (
            "n2-standard-2",
            {"node_affinities": [{"key": "team", "operator": "NOT_IN", "values": ["vision"]}]},
            STANDARD | {"onHostMaintenance": "MIGRATE"},
        ),
        ("g2-standard-4", {}, STANDARD | {"onHostMaintenance": "TERMINATE"}),
        ("n1-standard-4+nvidia-tesla-t4*2", {}, STANDARD | {"onHostMaintenance": "TERMINATE"}),
        (
            "a2-ultragpu-1g",
            {"max_run_duration": "1h"},
            STANDARD | LIMIT | {"onHostMaintenance": "TERMINATE", "onInstanceStopAction": {"discardLocalSsd": True}},
        ),
    ],
)
def test_scheduling_is_sent_in_a_combination_that_google_takes(rig, offer, given, sent):
    attempt, body = rig.run(offer, request={"scheduling": given})
    assert (body["scheduling"], body["disks"][0]["autoDelete"]) == (sent, True)
    reach(rig, "stop", attempt, "stopped")


def test_a_projects_lifetime_that_is_longer_than_google_takes_is_not_sent(rig):
    year = {"max_run_duration": 365 * 86400, "instance_termination_action": "STOP"}
    body = rig.run(scheduling=rig.attempt().scheduling.model_copy(update=year))[1]
    assert body["scheduling"] == STANDARD | {"onHostMaintenance": "MIGRATE"}


def test_the_offers_gpus_are_attached_and_get_the_gpu_image(rig):
    body = rig.run("n1-standard-4+nvidia-tesla-t4*4", cards=(Gpu("nvidia-tesla-t4"),) * 3)[1]
    t4 = "zones/us-west1-a/acceleratorTypes/nvidia-tesla-t4"
    assert body["guestAccelerators"] == [{"acceleratorType": t4, "acceleratorCount": 4}]
    assert "with-nvidia" in body["disks"][0]["initializeParams"]["sourceImage"]
    assert "guestAccelerators" not in rig.run("g2-standard-4")[1]


def test_labels_keys_account_disk_and_network_are_the_orders_and_the_sources(rig):
    rig.settings |= {"subnetwork": "lab", "public_address": False, "jump_host": "gate.example.org"}
    account = "VM@example.org , scopes = storage-ro, https://www.googleapis.com/auth/cloud-platform"
    attempt, body = rig.run(
        "n4-standard-2",
        request={"machine": {"instance_permission_set": account, "image": "debian-cloud/debian-13"}},
        metadata={"team": "vision", "nodeyard-machine": "another"},
        public_keys=("ssh-ed25519 AAAA a comment", "ssh-rsa BBBB"),
        disk_gib=20.5,
    )
    disk = body["disks"][0]["initializeParams"]
    assert (
        body["labels"]
        == disk["labels"]
        == {"team": "vision", "nodeyard-installation": "ours", "nodeyard-machine": attempt.id}
    )
    assert (disk["diskSizeGb"], disk["sourceImage"].endswith("/debian-13-v1")) == ("21", True)
    assert {item["key"]: item["value"] for item in body["metadata"]["items"]} == {
        "enable-oslogin": "FALSE",
        "block-project-ssh-keys": "TRUE",
        "ssh-keys": "ubuntu:ssh-ed25519 AAAA\nubuntu:ssh-rsa BBBB",
        "user-data": user_data([], "", login="ubuntu", max_bytes=1000),
    }
    scopes = [f"https://www.googleapis.com/auth/{name}" for name in ("devstorage.read_only", "cloud-platform")]
    assert body["serviceAccounts"] == [{"email": "vm@example.org", "scopes": scopes}]
    assert body["networkInterfaces"][0]["subnetwork"] == "regions/us-west1/subnetworks/lab"
    ssh = rig.launcher().observe(attempt).ssh
    assert (ssh.host, ssh.login, ssh.jump) == ("198.51.100.2", "ubuntu", "gate.example.org")
    assert "serviceAccounts" not in rig.run("n2-custom-6-20480")[1]


def test_the_disk_type_goes_by_series():
    older = [
        "e2-small",
        "f1-micro",
        "custom-2-4096",
        "n2d-standard-2",
        "g2-standard-4",
        "a3-highgpu-8g",
        "t2a-standard-1",
    ]
    newer = ["n4-standard-2", "c4a-standard-1", "a3-ultragpu-8g", "g4-standard-48", "c3-standard-192-metal", "n5-x-1"]
    assert (set(map(boot_disk_type, older)), set(map(boot_disk_type, newer))) == (
        {"pd-balanced"},
        {"hyperdisk-balanced"},
    )


def test_all_machines_share_two_rules_that_admit_only_ssh_from_the_listed_networks(rig):
    rig.settings["ssh_networks"] = "192.0.2.0/24, 2001:db8::/32"
    tags = [rig.run()[1]["tags"]["items"] for _ in range(3)]
    closed, ssh = rig.cloud.all("firewalls").values()
    assert (ssh["allowed"], ssh["sourceRanges"]) == ([{"IPProtocol": "tcp", "ports": ["22"]}], ["192.0.2.0/24"])
    assert (closed["denied"], closed["sourceRanges"]) == ([{"IPProtocol": "all"}], ["0.0.0.0/0"])
    assert ssh["priority"] < closed["priority"] < 1000
    assert all(rule["targetTags"][0] in own for rule in (closed, ssh) for own in tags)


@pytest.mark.parametrize(("settings", "rules"), [({"ssh_networks": []}, ["denied"]), ({"manage_firewall": False}, [])])
def test_no_rule_admits_anyone_unless_the_source_asks_for_it(rig, settings, rules):
    rig.settings |= settings
    rig.run()
    assert ["allowed" if "allowed" in rule else "denied" for rule in rig.cloud.all("firewalls").values()] == rules


@pytest.mark.parametrize(
    ("offer", "fields", "error", "words"),
    [
        ("n2-standard-2", {"image": "ubuntu-os-cloud/ubuntu-2004-lts"}, Denied, "no image .* Change machine.image"),
        ("g2-standard-4", {"disk_gib": 35}, Denied, "needs a disk of 50 GiB. Raise resources.disk_gib"),
        ("c4a-standard-1", {}, Denied, "another processor"),
        ("g2-standard-4", {"request": {"scheduling": {"on_host_maintenance": "MIGRATE"}}}, Denied, "cannot be moved"),
        ("n2-standard-2", {"cards": (Gpu("A100"),)}, Refused, "has 0 GPUs"),
        ("n9-standard-2", {}, Refused, "no machine type"),
    ],
)
def test_what_cannot_work_creates_nothing_and_substitutes_nothing(rig, offer, fields, error, words):
    with pytest.raises(Refused, match=words) as raised:
        rig.launcher().create(rig.attempt(offer, **fields))
    assert (raised.type, rig.cloud.all("operations")) == (error, {})


def test_a_withdrawn_default_image_names_its_setting_and_an_admin_can_replace_it(rig):
    del rig.cloud.images["ubuntu-os-cloud/ubuntu-2404-lts-amd64"]
    with pytest.raises(Denied, match="Change the source's default_image"):
        rig.run()
    assert [one.fix for one in rig.built("reader").check() if one.tone == "bad"] == [
        "Change the source's default_image."
    ]
    rig.settings["default_image"] = "debian-cloud/debian-13"
    assert "debian-13" in rig.run()[1]["disks"][0]["initializeParams"]["sourceImage"]
