"""From our HTTP API to moto and back."""

import uuid
from datetime import timedelta

import pytest
import time_machine
from botocore.client import BaseClient
from django.utils import timezone

from dashboard.background.leases import LEASE
from dashboard.base.installation import installation
from dashboard.inventory.models import Source
from dashboard.inventory.sync import sync_source
from dashboard.machines.reconciling.orphan_scan import scan_for_orphans
from dashboard.machines.reconciling.reconcile import reconcile
from tests.fixtures import orphan_scan
from tests.rigs.clouds.moto_ec2 import ec2_rig, error, hide, lose_reply, lose_request
from tests.rigs.clouds.moto_server import GPU_IMAGE, moto_client
from tests.scheduler_core.providers.contract import reach

pytestmark = pytest.mark.slow

NO_CAPACITY = error("InsufficientInstanceCapacity", 500)


class Cloud:
    """An admin with the source `aws`."""

    def __init__(self, api, step):
        self.api, self.step = api, step

    def sync(self):
        assert self.api.post("/sources/aws/sync").status_code == 202
        sync_source(Source.objects.get(name="aws").pk)
        source = self.api.get("/sources/aws").json()
        assert source["status"] == "ok", source["error"]

    def configure(self, **settings):
        config = self.api.get("/sources/aws").json()["config"] | settings
        reply = self.api.patch("/sources/aws", json={"config": config})
        assert reply.status_code == 200, reply.content
        self.sync()

    def ask(self, machine=None, **request):
        machine = {"cloud": "aws", "instance_type": "t3.small"} | (machine or {})
        return self.api.post("/machines", json={"machine": machine, **request})

    def launch(self, machine=None, **request):
        reply = self.ask(machine, **request)
        assert reply.status_code == 202, reply.content
        return reply.json()["items"][0]

    def run(self, machine=None, **request):
        return self.reach(self.launch(machine, **request), "running")

    def after(self, rounds, machine):
        for _ in range(rounds):
            self.step()
        return self.api.get(f"/machines/{machine['id']}").json()

    def reach(self, machine, state):
        for _ in range(30):
            if (machine := self.after(1, machine))["state"] == state:
                return machine
        raise AssertionError(f"it is {machine['state']}, not {state}: {self.events(machine)}")

    def delete(self, machine):
        assert self.api.delete(f"/machines/{machine['id']}").status_code == 202
        return self.reach(machine, "deleted")

    def events(self, machine):
        return self.api.get(f"/machines/{machine['id']}/events").text


@pytest.fixture
def rig():
    with ec2_rig() as rig:
        yield rig


@pytest.fixture
def cloud(rig, api_as, admin, step):
    cloud = Cloud(api_as(admin), step)
    source = {"name": "aws", "kind": "aws", "allow_launch": True, "config": rig.settings}
    assert cloud.api.post("/sources", json=source).status_code == 201
    cloud.sync()
    return cloud


def later(length):
    return time_machine.travel(timezone.now() + length)


def test_a_generic_gpu_size_runs_on_spot_and_leaves_nothing(rig, cloud):
    cloud.configure(instance_types=["g4dn.xlarge", "t3.small"])
    before = rig.objects()
    machine = cloud.run({"instance_type": "m", "instance_gpu": "t4", "spot": True, "spot_price": 0.5})
    [instance] = rig.instances(machine["attempt_id"])
    assert (instance["InstanceType"], instance["ImageId"]) == ("g4dn.xlarge", GPU_IMAGE)
    assert machine["ssh_command"].endswith(f"ubuntu@{instance['PublicIpAddress']}")
    assert (machine["resources"]["disk_gib"], machine["usd_per_hour"]) == (100, None)
    assert "Linux version" in cloud.api.get(f"/machines/{machine['id']}/log").text
    cloud.delete(machine)
    assert rig.objects() == before


@pytest.mark.parametrize(("gpu", "status"), [("a100", 409), ("k80", 422)])
def test_a_size_with_a_gpu_that_is_not_offered_is_not_launched_without_it(rig, cloud, gpu, status):
    cloud.configure(instance_types=["m7i.2xlarge", "g4dn.xlarge"])
    reply = cloud.ask({"instance_type": "m", "instance_gpu": gpu})
    assert (reply.status_code, gpu in reply.text.lower()) == (status, True)


def test_a_worker_killed_between_create_and_its_record_leaves_one_instance(rig, cloud, monkeypatch):
    request_id, call = str(uuid.uuid4()), BaseClient._make_api_call
    machine = cloud.launch(request_id=request_id)

    def die_after_the_launch(client, operation, parameters):
        reply = call(client, operation, parameters)
        if operation == "RunInstances":
            raise SystemExit
        return reply

    with monkeypatch.context() as patch:
        patch.setattr(BaseClient, "_make_api_call", die_after_the_launch)
        with pytest.raises(SystemExit):
            cloud.after(3, machine)
    assert cloud.launch(request_id=request_id)["id"] == machine["id"]
    with later(LEASE * 2):
        reconcile(machine["id"])
        machine = cloud.reach(machine, "running")
    [instance] = rig.instances(machine["attempt_id"])
    assert (machine["instance_ip"], len(rig.sent("RunInstances"))) == (instance["PublicIpAddress"], 1)


def test_a_machine_that_is_missing_from_its_first_listings_keeps_its_record(rig, cloud):
    machine = cloud.after(2, cloud.launch())
    assert len(rig.instances(machine["attempt_id"])) == 1
    rig.answer("DescribeInstances", hide, times=15)
    assert cloud.after(3, machine)["state"] == "starting"
    cloud.reach(machine, "running")
    assert len(rig.sent("RunInstances")) == 1


def test_an_instance_with_our_tag_and_no_record_is_an_orphan_and_a_strangers_is_not(rig, cloud):
    reach(rig, "create", rig.attempt(), "running")
    rig.installation = installation().tag.hex
    ours = reach(rig, "create", rig.attempt(), "running")
    source = Source.objects.get(name="aws")
    scan_for_orphans(source.pk)
    assert [orphan.attempt_id for orphan in source.orphans.all()] == [ours.id]
    assert rig.sent("TerminateInstances") == []


def test_a_machine_is_deleted_only_once_aws_says_so_and_where_it_was_made(rig, cloud):
    machine = cloud.run()
    cloud.configure(regions=["us-east-1b"])
    rig.answer("TerminateInstances", lose_request, times=1)
    rig.answer("TerminateInstances", error("UnauthorizedOperation", 403), times=2)
    cloud.api.delete(f"/machines/{machine['id']}")
    assert cloud.after(3, machine)["state"] == "deleting"
    assert "IAM policy" in cloud.events(machine)
    cloud.reach(machine, "deleted")
    assert rig.instances(machine["attempt_id"]) == []


def test_the_endpoint_cannot_change_under_a_machine(rig, cloud):
    cloud.run()
    moved = rig.settings | {"endpoint_url": f"{rig.url}/elsewhere"}
    assert cloud.api.patch("/sources/aws", json={"config": moved}).status_code == 409


def test_every_spelling_of_a_place_launches_and_deletes_in_that_place(rig, cloud):
    places = {
        "us-east": "us-east-1",
        "us-west": "us-west-2",
        "eu-north": "eu-north-1",
        "EU-West": "eu-west-1",
        "us-west-2": "us-west-2",
        "us-west-2b": "us-west-2b",
    }
    regions = {spelling: place.removesuffix("b") for spelling, place in places.items()}
    for region in regions.values():
        moto_client(region)
    cloud.configure(regions=list(places))
    machines = {spelling: cloud.launch({"region": spelling}) for spelling in places}
    for spelling, machine in machines.items():
        [instance] = rig.instances(cloud.reach(machine, "running")["attempt_id"], regions[spelling])
        assert instance["Placement"]["AvailabilityZone"].startswith(places[spelling])
    cloud.configure(regions=["us-east-1"])
    for spelling, machine in machines.items():
        assert rig.instances(cloud.delete(machine)["attempt_id"], regions[spelling]) == []


def test_a_full_zone_leads_to_the_next_with_a_new_token(rig, cloud):
    rig.answer("RunInstances", NO_CAPACITY, times=1)
    machine = cloud.run()
    first, second = rig.sent("RunInstances")
    assert first["ClientToken"] != second["ClientToken"]
    assert first["NetworkInterface.1.SubnetId"] != second["NetworkInterface.1.SubnetId"]
    assert len(rig.instances(machine["attempt_id"])) == 1
    assert "AWS has no capacity" in cloud.events(machine)
    assert [pin.name for pin in Source.objects.get(name="aws").pins.all()] == ["account"]


@pytest.mark.parametrize("regions", [["us-east-1a", "us-west-2a"], ["us-east-1a", "us-east-1b"]])
def test_a_late_instance_of_a_refused_attempt_is_removed_and_the_machine_runs_on(rig, cloud, regions):
    unsent = []

    def refuse_and_keep(send):
        unsent.append(send)
        return NO_CAPACITY(send)

    cloud.configure(regions=regions)
    rig.answer("RunInstances", refuse_and_keep, times=1)
    machine = cloud.run()
    refused, accepted = rig.sent("RunInstances")
    refused_id, refusing, home = refused["ClientToken"].removesuffix("-0"), refused["region"], accepted["region"]
    unsent.pop()()  # by a worker that was frozen until now
    assert len(rig.instances(refused_id, refusing)) == 1
    orphan_scan()
    assert (rig.instances(refused_id, refusing), len(rig.instances(machine["attempt_id"], home))) == ([], 1)
    assert cloud.after(2, machine)["state"] == "running"
    cloud.delete(machine)


def test_a_quota_error_tries_no_other_zone_and_outlives_a_failed_clean_up(rig, cloud):
    rig.answer("RunInstances", error("VcpuLimitExceeded"))
    rig.answer("DescribeSpotInstanceRequests", error("UnauthorizedOperation", 403), times=6)
    machine = cloud.reach(cloud.launch(), "failed")
    assert ("Service Quotas" in machine["message"], len(rig.sent("RunInstances"))) == (True, 1)


@pytest.mark.parametrize("loss", [lose_request, lose_reply])
def test_an_unknown_outcome_is_never_repeated_elsewhere(rig, cloud, loss):
    rig.answer("RunInstances", loss, times=1)
    machine = cloud.run()
    assert len({(call["ClientToken"], call["NetworkInterface.1.SubnetId"]) for call in rig.sent("RunInstances")}) == 1
    assert len(rig.instances(machine["attempt_id"])) == 1


def test_a_subnet_picks_its_zone_at_the_first_attempt(rig, cloud):
    where = [{"Name": "availability-zone", "Values": ["us-east-1d"]}]
    subnet = rig.ec2.describe_subnets(Filters=where)["Subnets"][0]["SubnetId"]
    machine = cloud.run({"aws_subnet_id": subnet})
    assert (machine["node"]["name"], len(rig.sent("RunInstances"))) == ("t3.small us-east-1d", 1)
    unknown = cloud.ask({"aws_subnet_id": "subnet-0dead"})
    assert (unknown.status_code, "aws_subnet_id" in unknown.text) == (409, True)


def test_a_withdrawn_default_image_is_named_and_mended_in_the_settings(rig, cloud):
    cloud.configure(default_image="withdrawn-*")
    refused = cloud.ask()
    assert (refused.status_code, "withdrawn-* is gone. An admin can change its default_image" in refused.text) == (
        409,
        True,
    )
    assert rig.sent("RunInstances") == []
    cloud.configure(default_image="al2023-*")
    assert cloud.run()["ssh_name"] == "ec2-user"


def test_a_create_timeout_and_a_time_limit_each_end_in_a_confirmed_delete(rig, cloud):
    limited = cloud.run(scheduling={"max_run_duration": "1m", "instance_termination_action": "DELETE"})
    late = cloud.after(2, cloud.launch({"timeouts": {"create": "30s"}}))
    with later(timedelta(minutes=2)):
        rig.answer("DescribeInstances", lose_request, times=2)
        reasons = cloud.reach(late, "failed")["reason"], cloud.reach(limited, "deleted")["reason"]
    assert reasons == ("timeout", "expired")
    assert rig.instances(late["attempt_id"]) == rig.instances(limited["attempt_id"]) == []


def test_a_machine_stops_and_starts_and_an_outside_end_is_noticed(rig, cloud):
    machine = cloud.run()
    ids = [instance["InstanceId"] for instance in rig.instances(machine["attempt_id"])]
    for stop in (
        lambda: cloud.api.post(f"/machines/{machine['id']}/stop"),
        lambda: rig.ec2.stop_instances(InstanceIds=ids),
    ):
        stop()
        assert cloud.reach(machine, "stopped")["reason"] == "user"
        assert cloud.api.post(f"/machines/{machine['id']}/start").status_code == 202
        cloud.reach(machine, "running")
    rig.ec2.terminate_instances(InstanceIds=ids)
    assert (cloud.reach(machine, "deleted")["reason"], len(rig.sent("RunInstances"))) == ("lost", 1)


def test_a_spot_machine_that_aws_cannot_stop_refuses_at_once(cloud):
    machine = cloud.run({"spot": True}, scheduling={"instance_termination_action": "DELETE"})
    assert cloud.api.post(f"/machines/{machine['id']}/stop").status_code == 409


def test_a_drain_does_not_keep_a_spot_machine_that_cannot_stop_past_its_time_limit(rig, cloud):
    machine = cloud.run({"spot": True}, scheduling={"max_run_duration": "1m", "instance_termination_action": "DELETE"})
    assert cloud.api.post(f"/nodes/{machine['node']['id']}/drain").status_code == 202
    assert cloud.after(2, machine)["state"] == "running"
    with later(timedelta(minutes=2)):
        assert cloud.reach(machine, "deleted")["reason"] == "expired"
    assert rig.instances(machine["attempt_id"]) == []


def test_a_member_gives_only_the_networks_and_rights_that_an_admin_listed(cloud, api_as, member):
    cloud.configure(allowed_security_groups=["default"])
    assert cloud.api.patch("/sources/aws", json={"projects": ["default"]}).status_code == 200
    as_member = Cloud(api_as(member), cloud.step)
    assert as_member.ask({"aws_security_group": "default"}).status_code == 202
    assert as_member.ask({"aws_security_group": "other"}).status_code == 403
    assert as_member.ask({"instance_permission_set": "root"}).status_code == 403
