"""An Azure source through our HTTP API, on the stand-in."""

import pytest
from django.utils import timezone

from dashboard.inventory.models import Source
from dashboard.inventory.sync import sync_source
from dashboard.machines.models import Machine
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.azure.config import MAX_CUSTOM_DATA_BYTES
from scheduler_core.providers.cloud_init import user_data
from tests.rigs.clouds.azure import SECRET, azure_rig  # noqa: F401
from tests.rigs.clouds.azure_cloud import LOCATIONS, Rejected, sku
from tests.rigs.worker import start_worker

VM = "virtualMachines"


@pytest.fixture
def api(rig, api_as, admin):
    api, config = api_as(admin), rig.settings | {"regions": LOCATIONS}
    reply = api.post("/sources", json={"name": "cloud", "kind": "azure", "config": config, "allow_launch": True})
    assert reply.status_code == 201, reply.content
    sync_source(Source.objects.get(name="cloud").pk)
    return api


@pytest.fixture
def post(api):
    def post(scheduling=None, **machine):
        machine = {"cloud": "az", "region": "us-west", "instance_type": "Standard_D8s_v5"} | machine
        return api.post("/machines", json={"machine": machine, "scheduling": scheduling})

    return post


@pytest.fixture
def launch(post):
    def launch(**request):
        reply = post(**request)
        assert reply.status_code == 202, reply.content
        return f"/machines/{reply.json()['items'][0]['id']}"

    return launch


@pytest.fixture
def until(api, rig, step):
    def until(path, state, rounds=30):
        for _ in range(rounds):
            rig.tick()
            step()
            if (machine := api.get(path).json())["state"] == state:
                return machine
        raise AssertionError(f"not {state}: {machine}")

    return until


def test_offers_are_listed_with_no_price_and_the_secret_is_never_returned(api):
    source, offer = api.get("/sources/cloud"), api.get("/nodes").json()["items"][0]
    assert (source.json()["status"], source.json()["node_count"], SECRET in source.text) == ("ok", 16, False)
    assert (offer["kind"], offer["launchable"], offer["usd_per_hour"]) == ("offer", True, None)


@pytest.mark.parametrize(
    ("cloud", "region", "location"),
    [
        ("az", "us-east", "eastus"),
        ("az", "us-west", "westus2"),
        ("azure", "eu-north", "northeurope"),
        ("AZ", "eu-west", "westeurope"),
        ("azure", "westus2", "westus2"),
    ],
)
def test_every_spelling_launches_and_deletes_in_the_same_place(api, rig, launch, until, cloud, region, location):
    path = launch(cloud=cloud, region=region)
    machine = until(path, "running")
    assert [vm["location"] for vm in rig.vms] == [location]
    assert (machine["instance_ip"], machine["ssh_name"]) == ("192.0.2.10", "ubuntu")
    assert machine["instance_launch_time"].startswith("2026-03-04T05:06:07")
    api.delete(path)
    until(path, "deleted")
    assert rig.objects() == set()


def test_a_gpu_machine_gets_its_image_disk_and_ceiling(rig, launch, until):
    until(launch(instance_type=None, instance_gpu="t4", instance_hdd_size=80, spot=True, spot_price=0.2), "running")
    vm = rig.vms[0]["properties"]
    assert (vm["hardwareProfile"]["vmSize"], vm["billingProfile"]) == ("Standard_NC4as_T4_v3", {"maxPrice": 0.2})
    storage = vm["storageProfile"]
    assert (storage["imageReference"]["offer"], storage["osDisk"]["diskSizeGB"]) == ("ubuntu-hpc", 80)


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"instance_gpu": "a100"}, "gpu"),
        ({"aws_subnet_id": "subnet-1"}, "machine.aws_subnet_id"),
        ({"metadata": {"a/b": "c"}}, "machine.metadata"),
        ({"startup_script": "x" * 65_500}, "machine.startup_script"),
    ],
)
def test_what_cannot_be_given_is_refused_before_any_call(rig, post, machine, words):
    rig.calls.clear()
    reply = post(**machine)
    assert (reply.status_code in (409, 422), words in reply.json()["detail"].lower(), rig.calls) == (True, True, [])


def test_a_script_that_fits_only_without_nodeyards_key_is_refused_at_once(rig, post):
    with_one_key = len(user_data([generate_key()[1]], "x", login="ubuntu", max_bytes=MAX_CUSTOM_DATA_BYTES))
    reply = post(startup_script="x" * (MAX_CUSTOM_DATA_BYTES - with_one_key))
    assert (reply.status_code, "machine.startup_script" in reply.text) == (422, True)


def test_a_full_zone_moves_the_launch_to_the_next(api, rig, launch, until):
    rig.cloud.fail_later["1"] = {"code": "ZonalAllocationFailed", "message": "No capacity."}
    path = launch()
    until(path, "running")
    assert ([vm["zones"] for vm in rig.vms], len(rig.objects())) == ([["2"]], 4)
    assert [verb for verb, kind in rig.cloud.changes if kind == VM] == ["PUT", "DELETE", "PUT"]
    assert "ZonalAllocationFailed" in api.get(f"{path}/events").text


def test_a_quota_error_tries_no_other_zone_and_outlives_a_failing_clean_up(rig, launch, until):
    rig.rejections["PUT", VM] = Rejected(409, "OperationNotAllowed", "It would exceed the approved quota.")
    rig.rejections["DELETE", "networkInterfaces"] = Rejected(400, "NicReservedForAnotherVm")
    path = launch()
    for _ in range(3):
        until(path, "deleting")
    rig.rejections.clear()
    assert ("more quota" in until(path, "failed")["message"], rig.objects()) == (True, set())
    assert sum(verb == "PUT" and VM in called for verb, called in rig.calls) == 1


def test_an_unknown_outcome_stays_in_its_zone(rig, launch, until):
    def lose_the_reply(verb, path):
        if verb == "PUT" and VM in path:
            raise Rejected(504, "GatewayTimeout")

    rig.after_call = lose_the_reply
    until(launch(), "running")
    assert ([vm["zones"] for vm in rig.vms], rig.cloud.changes.count(("PUT", VM))) == ([["1"]], 1)


def test_a_machine_is_deleting_until_azure_confirms_and_its_source_cannot_move_meanwhile(api, rig, launch, until):
    until(path := launch(), "running")
    api.delete(path)
    for rejection in (Rejected(504, "GatewayTimeout"), Rejected(403, "AuthorizationFailed")):
        rig.rejections["DELETE", VM] = rejection
        until(path, "deleting", rounds=1)
    assert "AuthorizationFailed" in api.get(f"{path}/events").text
    assert api.patch("/sources/cloud", json={"config": rig.settings | {"resource_group": "other"}}).status_code == 409
    rig.rejections.clear()
    until(path, "deleted")
    assert rig.objects() == set()


def test_a_launch_that_times_out_ends_in_a_confirmed_delete(rig, launch, until):
    until(path := launch(timeouts={"create": "1m"}), "starting")
    while not rig.vms:
        until(path, "starting", rounds=1)
    rig.cloud.pending.clear()
    Machine.objects.update(state_since=timezone.now().replace(year=2020))
    assert (until(path, "failed")["reason"], rig.objects()) == ("timeout", set())


def test_a_machine_shut_down_from_inside_is_deallocated_and_starts_again(api, rig, launch, until):
    until(path := launch(), "running")
    rig.cloud.set_power(rig.vms[0], "stopped")
    assert (until(path, "stopped")["reason"], rig.cloud.power(rig.vms[0])) == ("user", "deallocated")
    api.post(f"{path}/start")
    until(path, "running")
    assert rig.cloud.changes.count(("PUT", VM)) == 1


def test_an_evicted_spot_machine_is_stopped_by_default(rig, launch, until):
    until(path := launch(spot=True), "running")
    rig.cloud.set_power(rig.vms[0], "deallocated")
    assert until(path, "stopped")["reason"] == "preempted"


@pytest.mark.parametrize(
    ("scheduling", "reason"),
    [(None, "lost"), ({"provisioning_model": "SPOT", "instance_termination_action": "DELETE"}, "preempted")],
)
def test_a_vm_that_vanishes_takes_its_other_parts_with_it(rig, launch, until, scheduling, reason):
    until(path := launch(scheduling=scheduling), "running")
    rig.cloud.remove(rig.vms[0], with_parts=False)
    assert (until(path, "deleted")["reason"], rig.objects()) == (reason, set())


@pytest.mark.django_db(transaction=True)
def test_a_worker_killed_between_create_and_its_record_leaves_exactly_one_vm(rig, launch, until):
    path = launch()
    rig.after_call = lambda verb, called: worker.kill() if verb == "PUT" and VM in called else rig.tick()
    with start_worker() as worker:
        assert (worker.wait(120), len(rig.vms)) == (-9, 1)
    rig.after_call = lambda verb, called: None
    Machine.objects.update(lease_until=timezone.now(), due_at=timezone.now())  # as once its lease has run out
    machine = until(path, "running")
    assert [vm["tags"]["nodeyard-machine"] for vm in rig.vms] == [machine["attempt_id"]]
    assert rig.cloud.changes.count(("PUT", VM)) == 1


GPU_SIZES = [
    sku("D8s_v5", 8, 32),
    sku("NV4ads_V710_v5", 4, 16, GPUs=1),
    sku("NV6ads_A10_v5", 6, 55, GPUs=1),
    sku("NV36ads_A10_v5", 36, 440, GPUs=1),
    sku("NC40ads_H100_v5", 40, 320, GPUs=1),
    sku("ND40rs_v2", 40, 672, GPUs=8),
]
OWN_IMAGE = "Canonical:ubuntu-24_04-lts:server:latest"


def read_gpu_sizes(api, rig):
    rig.cloud.skus = GPU_SIZES
    api.post("/sources/cloud/sync")
    sync_source(Source.objects.get(name="cloud").pk)


def test_a_card_that_needs_a_driver_of_its_own_goes_only_to_who_names_it_and_an_image(api, rig):
    read_gpu_sizes(api, rig)

    def bought(models=None, **machine):
        request = {"resources": {"gpus": 1, "gpu_models": models}, "machine": {"cloud": "azure", **machine}}
        reply = api.post("/machines", json=request)
        return (
            Machine.objects.get(pk=reply.json()["items"][0]["id"]).instance_type
            if reply.status_code == 202
            else reply.text
        )

    assert bought() == bought(image=OWN_IMAGE) == "Standard_NC40ads_H100_v5"
    assert "must name one in machine.image" in bought(["A10"])
    assert bought(["A10"], image=OWN_IMAGE) == "Standard_NV36ads_A10_v5"
    assert bought(instance_type="Standard_NV6ads_A10_v5", image=OWN_IMAGE) == "Standard_NV6ads_A10_v5"


def test_a_volta_card_boots_its_own_image_and_starts_again_once_that_is_gone(api, rig, launch, until):
    read_gpu_sizes(api, rig)
    path = launch(instance_type="Standard_ND40rs_v2")
    until(path, "running")
    assert rig.cloud.all(VM)[0]["properties"]["storageProfile"]["imageReference"]["sku"] == "2204-v100"
    api.post(f"{path}/stop")
    until(path, "stopped")
    rig.cloud.images.clear()
    read_gpu_sizes(api, rig)
    assert api.post(f"{path}/start").status_code == 202
    until(path, "running")


@pytest.mark.parametrize(
    ("gone", "gpus"), [("Canonical:ubuntu-24_04-lts:server", 0), ("microsoft-dsvm:ubuntu-hpc:2404", 1)]
)
def test_a_default_image_that_is_gone_shows_on_its_template_and_buys_nothing_larger(
    api, rig, client, admin, gone, gpus
):
    for count in (0, 1):
        body = {"name": f"with-{count}", "request": {"resources": {"gpus": count}, "machine": {"cloud": "azure"}}}
        assert api.post("/templates", json=body).status_code == 201
    facts = rig.cloud.images.pop(gone)
    read_gpu_sizes(api, rig)
    client.force_login(admin)
    assert client.get("/").text.count(f"whose default image {gone}:latest is gone") == 1
    assert api.post("/machines", json={"template": f"with-{gpus}"}).status_code == 409
    assert api.post("/machines", json={"template": f"with-{1 - gpus}"}).status_code == 202
    assert f"There is no image {gone}:latest in eastus" in api.get("/sources/cloud").text
    rig.cloud.images[gone] = facts
    read_gpu_sizes(api, rig)
    assert api.post("/machines", json={"template": f"with-{gpus}"}).status_code == 202
