import json
import uuid
from base64 import b64decode
from dataclasses import replace

import pytest
import yaml

from scheduler_core.model.node import Gpu
from scheduler_core.model.observation import SshAddress
from scheduler_core.model.requests.request import Request
from scheduler_core.model.source import MissingImage
from scheduler_core.placement.rules.footprint import fitting_shapes
from scheduler_core.providers.dialing.key_file import marked
from scheduler_core.providers.protocol import Denied, ProviderError, Refused
from tests.rigs.clouds.nova import IMAGE_ID, KEY, answer, clouds_yaml, is_create
from tests.rigs.clouds.nova_front import OTHER_PROJECT
from tests.rigs.waiting import until
from tests.scheduler_core.providers.contract import reach

HOST_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHostKeyAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
CONSOLE = f"""\
-----BEGIN SSH HOST KEY KEYS-----
ecdsa-sha2-nistp256 AAAAE2Vj root@train
{HOST_KEY} root@train
-----END SSH HOST KEY KEYS-----
[ 9.1] cloud-init[700]: Failed to run module scripts_per_instance
[ 9.2] cloud-init[700]: Cloud-init v. 24.4 finished at Fri, 02 Jan 2026 10:00:00 +0000.
"""


def held(rig, host="host1"):
    return rig.call("GET", f"/resource_providers/{rig.host_ids[host]}/usages")["usages"]


def add_image(rig, **fields):
    image = {"id": str(uuid.uuid4()), "is_public": True} | fields
    rig.control(image=image)
    rig.undo.append(lambda: rig.control(drop_image=image["id"]))
    return image["id"]


def refusal_of(rig, attempt):
    """It must leave nothing behind."""
    before = rig.objects()
    with pytest.raises(Refused) as caught:
        reach(rig, "create", attempt, "running")
    assert rig.launcher().observe(attempt).presence in ("starting", "absent")
    reach(rig, "delete", attempt, "absent")
    assert rig.objects() == before
    return caught.value


def test_a_launch_carries_its_flavor_host_image_keys_script_and_network(rig):
    image = add_image(rig, name="CUDA", properties={"os_admin_user": "rocky"})
    rig.settings |= {"default_gpu_image": "CUDA", "jump_host": "gate.example.org", "security_groups": "default"}
    attempt = rig.run("host3", "m1.small", cards=(Gpu("T4"),), startup_script="echo hé", metadata={"team": "vision"})
    server = rig.server(attempt.handle["server"])
    assert (server["OS-EXT-SRV-ATTR:host"], server["flavor"]["original_name"]) == ("host3", "m1.small")
    assert (server["image"]["id"], server["metadata"]["team"]) == (image, "vision")
    assert server["security_groups"] == [{"name": "default"}]
    cloud_config = yaml.safe_load(b64decode(server["OS-EXT-SRV-ATTR:user_data"]))
    assert (cloud_config["ssh_authorized_keys"], cloud_config["write_files"][0]["content"]) == (
        [marked(KEY)],
        "#!/bin/sh\necho hé",
    )
    assert list(rig.posted()[0]) == ["server"]

    rig.control(guest={"console": CONSOLE})
    seen = rig.launcher().observe(attempt)
    assert seen.ssh == SshAddress(server["addresses"]["private"][0]["addr"], 22, "rocky", HOST_KEY, "gate.example.org")
    assert (seen.log, seen.alert) == (CONSOLE, "The start-up script failed. The log has its output.")
    later = rig.launcher().observe(replace(attempt, handle=seen.handle))
    assert (later.log, later.ssh) == (None, seen.ssh)


def test_racing_creates_end_in_one_server(rig):
    attempt = rig.attempt()

    def let_the_twin_go_first(request, send):
        if is_create(request) and len(rig.posted()) == 1:
            rig.launcher().create(attempt)
        return send()

    rig.intercept = let_the_twin_go_first
    running = reach(rig, "create", attempt, "running")
    reach(rig, "observe", running, "running")
    assert len(rig.posted()) == 2
    until(lambda: len(rig.servers()) < 2)
    assert [server["id"] for server in rig.servers()] == [running.handle["server"]]


def test_a_frozen_workers_late_twin_counts_as_used_and_never_replaces_the_machine(rig):
    attempt = rig.run()
    twin = rig.settled(rig.call("POST", "/servers", rig.posted()[0])["server"]["id"])["id"]
    first, second = sorted((attempt.handle["server"], twin), key=lambda found: (rig.server(found)["created"], found))
    assert {work.id for work in rig.nodes()["host1"].workloads} == {attempt.id, second}
    # The older one may be the twin, as when it was in a cell that was down. The user's files are on the other.
    attempt = replace(attempt, handle=attempt.handle | {"server": second})
    seen = rig.launcher().observe(attempt)
    assert (seen.handle["server"], first in seen.alert) == (second, True)
    assert rig.launcher().create(attempt).handle["server"] == second
    until(lambda: [server["id"] for server in rig.servers()] == [second])


def test_a_server_that_listings_hide_is_neither_forgotten_nor_made_again(rig):
    rig.intercept = lambda request, send: (
        answer(request, 200, {"servers": []}) if "/servers/detail" in request.url else send()
    )
    attempt = rig.run()
    assert (rig.launcher().observe(attempt).presence, len(rig.posted())) == ("running", 1)
    down_cell = {"server": {"id": attempt.handle["server"], "status": "UNKNOWN"}, "servers": []}
    rig.intercept = lambda request, send: answer(request, 200, down_cell)
    with pytest.raises(ProviderError, match="cannot reach the part of the cloud"):
        rig.launcher().observe(attempt)


def test_a_server_on_another_host_than_ours_is_refused_and_cleaned_up(rig):
    def misplace(request, send):
        if is_create(request):
            request.body = request.body.replace("host1", "host2")
        return send()

    rig.intercept = misplace
    refusal = refusal_of(rig, rig.attempt("host1"))
    assert (type(refusal), "on host2, although host1" in str(refusal)) == (Refused, True)


def test_a_later_migration_is_an_alert_and_counts_on_the_new_host(rig):
    attempt = rig.run("host1")
    rig.act(attempt.handle["server"], "os-migrateLive", {"host": "host2", "block_migration": "auto"})
    seen = rig.launcher().observe(attempt)
    assert (seen.presence, "from host1 to host2" in seen.alert) == ("running", True)
    assert [work.id for work in rig.nodes()["host2"].workloads] == [attempt.id]


def test_a_full_or_vanished_host_refuses_so_that_the_next_is_tried(rig):
    rig.allocate(rig.host_ids["host1"], MEMORY_MB=7680)
    full, gone = refusal_of(rig, rig.attempt("host1")), refusal_of(rig, rig.attempt("host9"))
    assert (type(full), type(gone)) == (Refused, Refused)
    assert "no capacity on host1" in str(full)


@pytest.mark.parametrize(
    ("fault", "kind"), [("not enough space left in pools", Refused), ("Image 7d1e could not be found.", Denied)]
)
def test_a_build_that_fails_on_the_host_tells_its_fault_and_leaves_nothing(rig, fault, kind):
    rig.control(guest={"spawn_fault": fault})
    refusal = refusal_of(rig, rig.attempt())
    assert (type(refusal), fault in str(refusal)) == (kind, True)


def test_faults_of_the_request_or_the_account_are_denied_with_their_cause(rig):
    def denial(attempt, **settings):
        with pytest.raises(Denied) as caught:
            rig.launcher(**settings).create(attempt)
        return str(caught.value)

    assert "Change the source's default image" in denial(rig.attempt(), default_image="Ubuntu 20.04")
    assert "no default image" in denial(rig.attempt(), default_image="")
    assert "no flavor m9" in denial(rig.attempt(flavor="m9"))
    assert "no network nowhere" in denial(rig.attempt(), network="nowhere")
    assert "no security group web" in denial(rig.attempt(), security_groups="web")
    assert "requested_destination" in denial(rig.attempt(), clouds_yaml=clouds_yaml(rig.url, user="member"))
    quota = f"/os-quota-sets/{rig.pins['account']}"
    rig.call("PUT", quota, {"quota_set": {"cores": 0}})
    rig.undo.append(lambda: rig.call("DELETE", quota))
    assert "Quota exceeded for cores" in denial(rig.attempt())
    assert rig.servers() == []


def test_a_member_cannot_boot_another_projects_image_or_a_stopped_machines_disk(rig):
    rig.launcher().observe(rig.attempt())
    private = add_image(rig, name="Ubuntu 24.04", is_public=False, owner=OTHER_PROJECT)
    disk = add_image(
        rig, name="nodeyard-1-shelved", is_public=False, owner=rig.pins["account"], properties={"instance_uuid": "1"}
    )
    for image in (private, disk):
        with pytest.raises(Denied, match=r"Change machine\.image"):
            rig.launcher().create(rig.attempt(image=image))
    rig.intercept = lambda request, send: answer(request, 503) if is_create(request) else send()
    with pytest.raises(ProviderError) as caught:
        rig.launcher().create(rig.attempt())
    assert (isinstance(caught.value, Refused), rig.posted()[0]["server"]["imageRef"]) == (False, IMAGE_ID)


def test_a_stop_gives_the_capacity_back_and_a_start_that_finds_none_keeps_the_disk(rig):
    before = rig.objects()
    stopped = reach(rig, "stop", rig.run(), "stopped")
    assert held(rig) == {"VCPU": 0, "MEMORY_MB": 0, "DISK_GB": 0}
    squatter = rig.allocate(rig.host_ids["host1"], MEMORY_MB=7680)
    waking = replace(stopped, handle=rig.launcher().create(stopped).handle)
    with pytest.raises(Refused, match="Its disk is kept"):
        reach(rig, "create", waking, "running")
    assert rig.launcher().observe(waking).presence == "starting"
    stopped = reach(rig, "stop", waking, "stopped")

    rig.call("DELETE", f"/allocations/{squatter}")
    rig.allocate(rig.host_ids["host1"], MEMORY_MB=1024)  # so that Nova, left alone, would prefer another host
    running = reach(rig, "create", stopped, "running")
    assert rig.server(running.handle["server"])["OS-EXT-SRV-ATTR:host"] == "host1"
    reach(rig, "delete", reach(rig, "stop", running, "stopped"), "absent")
    rig.undo.pop()()
    assert rig.objects() == before


def test_a_server_that_was_shut_off_is_not_stopped_until_it_has_given_its_capacity_back(rig):
    attempt = rig.run()
    rig.act(attempt.handle["server"], "os-stop")
    seen = rig.launcher().observe(attempt)
    assert (seen.presence, seen.ended_by, held(rig)["VCPU"]) == ("stopping", "user", 1)
    stopped = reach(rig, "stop", attempt, "stopped")
    assert held(rig)["VCPU"] == 0

    def as_an_older_nova(request, send):
        return answer(request, 406) if request.headers.get("OpenStack-API-Version") == "compute 2.91" else send()

    rig.intercept = as_an_older_nova
    reach(rig, "create", stopped, "running")
    assert json.dumps({"unshelve": None}) in [request.body for request in rig.sent]


def test_a_running_server_in_error_is_an_alert_and_is_never_deleted_by_a_stop(rig):
    attempt = rig.run()
    rig.act(attempt.handle["server"], "os-resetState", {"state": "error"})
    seen = rig.launcher().observe(attempt)
    assert (seen.presence, seen.alert) == ("running", "Nova reports a fault: It gives no reason.")
    reach(rig, "stop", attempt, "stopped")
    assert rig.machines_of(attempt) == 1


def test_a_server_that_lost_its_tags_and_metadata_is_still_the_machine(rig):
    attempt = rig.run()
    path = f"/servers/{attempt.handle['server']}"
    rig.call("DELETE", f"{path}/tags")
    rig.call("PUT", f"{path}/metadata", {"metadata": {}})
    assert rig.launcher().observe(attempt).presence == "running"
    reach(rig, "delete", attempt, "absent")
    assert rig.servers() == []


def test_a_resized_server_is_an_alert_and_no_longer_hides_behind_its_claim(rig):
    attempt = rig.run("host1")
    rig.act(attempt.handle["server"], "resize", {"flavorRef": "2"})
    host = rig.act(attempt.handle["server"], "confirmResize")["OS-EXT-SRV-ATTR:host"]
    assert "resized to m1.small" in rig.launcher().observe(attempt).alert
    assert [(work.id, work.memory_gib) for work in rig.nodes()[host].workloads] == [(attempt.handle["server"], 2)]


def test_a_cloud_that_keeps_deleted_servers_gives_their_capacity_back(rig):
    before, attempt = rig.objects(), rig.run()
    rig.control(options={"reclaim_instance_interval": 3600})
    reach(rig, "delete", attempt, "absent")
    assert rig.objects() == before


def test_a_name_that_nova_takes_in_no_description_still_launches(rig):
    attempt = reach(rig, "create", replace(rig.attempt(), name="größer 🚀"), "running")
    assert rig.server(attempt.handle["server"])["description"] == "größer , for member"


def test_the_default_size_is_one_that_nova_boots_the_default_image_on(rig):
    rig.settings["default_image"] = add_image(rig, name="Large", min_disk=30, min_ram=3072)
    assert "too small" in str(refusal_of(rig, rig.attempt(flavor="m1.small")))
    traits = rig.reader().read().traits
    flavor = fitting_shapes(traits, Request())[0].name
    assert (traits.default_memory_gib, traits.default_disk_gib, flavor) == (3, 30, "m1.medium")
    rig.run(flavor=flavor)


def test_a_reading_finds_that_a_default_image_is_gone_unless_glance_does_not_answer(rig):
    assert rig.reader(default_gpu_image="CUDA").read().traits.missing_images == (MissingImage("CUDA", True),)
    rig.intercept = lambda request, send: answer(request, 403) if "/images" in request.url else send()
    assert rig.reader(default_gpu_image="CUDA").read().traits.missing_images == ()
