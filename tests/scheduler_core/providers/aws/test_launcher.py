"""Outcomes that are refused or unknown, and what happens to a machine behind our back."""

from dataclasses import replace

import pytest

from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.aws.api import tag_list
from scheduler_core.providers.protocol import AttemptSpec, Denied, ProviderError, Refused
from scheduler_core.providers.tags import tags_of
from tests.rigs.clouds.moto_ec2 import console, error, hide, lose_reply, lose_request, reword
from tests.rigs.clouds.moto_server import UBUNTU
from tests.scheduler_core.providers.contract import reach

SPOT = {"provisioning_model": "SPOT"}
BY_USER = "Client.UserInitiatedShutdown"


def call(rig, name, attempt):
    """One call, with its handle stored as the reconciler would."""
    seen = getattr(rig.launcher(), name)(attempt)
    return seen.presence, replace(attempt, handle=seen.handle)


def running(rig, **fields):
    attempt = reach(rig, "create", rig.attempt(**fields), "running")
    return replace(attempt, has_run=True), rig.instances(attempt.id)[0]["InstanceId"]


def after_unknown_outcome(rig, reply):
    attempt = rig.attempt()
    rig.answer("RunInstances", reply, times=1)
    with pytest.raises(ProviderError):
        rig.launcher().create(attempt)
    return attempt


@pytest.mark.parametrize(
    ("code", "status", "outcome", "said"),
    [
        ("InsufficientInstanceCapacity", 500, Refused, "no capacity"),
        ("InsufficientCapacityOnHost", 500, Refused, "no capacity"),
        ("InsufficientFreeAddressesInSubnet", 400, Refused, "no capacity"),
        ("SpotMaxPriceTooLow", 400, Refused, "no capacity"),
        ("Unsupported", 400, Refused, "no capacity"),
        ("VcpuLimitExceeded", 400, Denied, "Service Quotas"),
        ("MaxSpotInstanceCountExceeded", 400, Denied, "Service Quotas"),
        ("UnauthorizedOperation", 403, Denied, "IAM policy"),
        ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", 403, Denied, "AWSServiceRoleForEC2Spot"),
        ("InvalidAMIID.NotFound", 400, Denied, "machine.image"),
        ("InvalidAMIID.Unavailable", 400, Denied, "machine.image"),
        ("InvalidParameterValue", 400, Denied, "Change that value"),
        ("RequestLimitExceeded", 503, None, ""),
        ("InternalError", 500, None, ""),
        ("Unavailable", 503, None, ""),
        ("IdempotentParameterMismatch", 400, None, ""),
        ("InvalidGroup.NotFound", 400, None, ""),
        ("SomethingNew", 400, None, ""),
    ],
)
def test_only_a_definite_no_is_a_refusal(rig, code, status, outcome, said):
    attempt = rig.attempt()
    rig.answer("RunInstances", error(code, status))
    with pytest.raises(ProviderError, match=rf"{code}.*{said}|{said}.*{code}") as raised:
        rig.launcher().create(attempt)
    assert (raised.type if isinstance(raised.value, Refused) else None) is outcome
    assert len(rig.sent("RunInstances")) == 1


def test_a_look_that_fails_is_never_a_refusal(rig):
    attempt = after_unknown_outcome(rig, lose_reply)
    rig.answer("DescribeInstances", error("UnauthorizedOperation", 403))
    with pytest.raises(ProviderError) as raised:
        rig.launcher().create(attempt)
    assert not isinstance(raised.value, Refused)


def test_a_new_instance_that_is_not_listed_yet_is_waited_for(rig):
    _, attempt = call(rig, "create", rig.attempt())
    rig.answer("DescribeInstances", hide)
    assert [call(rig, name, attempt)[0] for name in ("observe", "create", "delete")] == [
        "starting",
        "starting",
        "deleting",
    ]
    with pytest.raises(ProviderError, match="does not list"):
        rig.launcher().observe(replace(attempt, has_run=True))
    rig.mend()
    reach(rig, "create", attempt, "running")
    assert (len(rig.sent("RunInstances")), rig.machines_of(attempt)) == (1, 1)


def test_a_repeat_asks_for_exactly_the_same_even_if_the_settings_changed(rig):
    rig.honours_tokens = True
    attempt = after_unknown_outcome(rig, lose_reply)
    rig.settings |= {"default_image": "al2023-*", "public_address": False}
    rig.answer("DescribeInstances", hide, times=3)
    reach(rig, "create", attempt, "running")
    first, second = rig.sent("RunInstances")
    assert (first, rig.machines_of(attempt)) == (second, 1)


def test_a_refusal_after_a_lost_reply_does_not_send_the_launch_elsewhere(rig):
    attempt = after_unknown_outcome(rig, lose_reply)
    rig.answer("DescribeInstances", hide, times=3)
    rig.answer("RunInstances", error("InsufficientInstanceCapacity", 500))
    reach(rig, "create", attempt, "running")
    assert (len(rig.sent("RunInstances")), rig.machines_of(attempt)) == (2, 1)


@pytest.mark.parametrize(("code", "outcome"), [("Unsupported", Refused), ("VcpuLimitExceeded", Denied)])
def test_a_refusal_after_a_lost_request_stands_once_nothing_has_shown(rig, pass_the_lag, code, outcome):
    attempt = after_unknown_outcome(rig, lose_request)
    rig.answer("RunInstances", error(code))
    presence, attempt = call(rig, "create", attempt)
    pass_the_lag()
    with pytest.raises(Refused, match=code) as raised:
        rig.launcher().create(attempt)
    assert (presence, raised.type) == ("starting", outcome)


def test_a_delete_after_a_lost_reply_waits_for_the_instance_to_show(rig):
    attempt = after_unknown_outcome(rig, lose_reply)
    rig.answer("DescribeInstances", hide, times=3)
    assert rig.launcher().observe(attempt).presence != "absent"
    reach(rig, "delete", attempt, "absent")
    assert rig.machines_of(attempt) == 0


def test_a_delete_after_a_lost_request_ends_once_nothing_has_shown(rig, pass_the_lag):
    presence, attempt = call(rig, "delete", after_unknown_outcome(rig, lose_request))
    pass_the_lag()
    assert [presence, call(rig, "observe", attempt)[0], call(rig, "delete", attempt)[0]] == [
        "deleting",
        "absent",
        "absent",
    ]


@pytest.mark.parametrize(
    ("code", "outcome"), [("Server.InsufficientInstanceCapacity", Refused), ("Client.InternalError", Denied)]
)
def test_a_launch_that_aws_gives_up_is_refused(rig, code, outcome):
    _, attempt = call(rig, "create", rig.attempt())
    rig.ec2.terminate_instances(InstanceIds=[rig.instances(attempt.id)[0]["InstanceId"]])
    rig.answer("DescribeInstances", reword(BY_USER, code))
    with pytest.raises(Refused, match="before it ran") as raised:
        rig.launcher().create(attempt)
    assert raised.type is outcome
    assert rig.launcher().delete(attempt).presence == "absent"


@pytest.mark.parametrize(
    ("action", "code", "presence", "ended_by"),
    [
        ("stop", BY_USER, "stopped", "user"),
        ("stop", "Client.InstanceInitiatedShutdown", "stopped", "user"),
        ("stop", "Server.SpotInstanceShutdown", "stopped", "preempted"),
        ("stop", "Server.ScheduledStop", "stopped", ""),
        ("terminate", "Server.SpotInstanceTermination", "absent", "preempted"),
        ("terminate", BY_USER, "absent", ""),
    ],
)
def test_an_end_that_is_not_our_doing_is_explained(rig, action, code, presence, ended_by):
    attempt, instance_id = running(rig)
    getattr(rig.ec2, f"{action}_instances")(InstanceIds=[instance_id])
    rig.answer("DescribeInstances", reword(BY_USER, code))
    seen = rig.launcher().observe(attempt)
    assert (seen.presence, seen.ended_by, bool(seen.cause)) == (presence, ended_by, True)


def test_a_machine_whose_tags_were_removed_is_still_ours(rig):
    attempt, instance_id = running(rig)
    rig.ec2.delete_tags(Resources=[instance_id], Tags=tag_list(tags_of(rig.installation, attempt.id)))
    assert rig.launcher().observe(attempt).presence == "running"
    reach(rig, "delete", attempt, "absent")
    assert [one["InstanceId.1"] for one in rig.sent("TerminateInstances")] == [instance_id]


def test_a_copy_made_at_aws_has_our_tags_and_is_never_stopped_listed_or_deleted(rig):
    attempt, _ = running(rig)
    tags = [{"ResourceType": "instance", "Tags": tag_list(tags_of(rig.installation, attempt.id))}]
    [copy] = rig.ec2.run_instances(ImageId=UBUNTU, MinCount=1, MaxCount=1, TagSpecifications=tags)["Instances"]
    reach(rig, "delete", reach(rig, "stop", attempt, "stopped"), "absent")
    left = [(one["InstanceId"], one["State"]["Name"]) for one in rig.instances(attempt.id)]
    assert (left, rig.launcher().list_machines()) == ([(copy["InstanceId"], "running")], {})


def test_no_note_of_a_sent_launch_outlives_its_attempt(rig, pass_the_lag):
    running(rig)
    refused, lost = rig.attempt(), after_unknown_outcome(rig, lose_request)
    rig.answer("RunInstances", error("Unsupported"))
    with pytest.raises(Refused):
        rig.launcher().create(refused)
    _, lost = call(rig, "delete", lost)
    pass_the_lag()
    assert (call(rig, "observe", lost)[0], list(rig.pins)) == ("absent", ["account"])


def test_a_spot_request_that_replaced_its_instance_is_cancelled_before_the_replacement_ends(rig):
    attempt, instance_id = running(rig, scheduling=SPOT)
    rig.ec2.terminate_instances(InstanceIds=[instance_id])
    # moto makes no request for RunInstances, so this one stands in for it.
    [request] = rig.ec2.request_spot_instances(
        Type="persistent",
        LaunchSpecification={"ImageId": UBUNTU, "InstanceType": "t3.small"},
        TagSpecifications=[
            {"ResourceType": "spot-instances-request", "Tags": tag_list(tags_of(rig.installation, attempt.id))}
        ],
    )["SpotInstanceRequests"]
    assert rig.launcher().observe(attempt).presence == "deleting"
    found = rig.launcher().list_machines()[attempt.id]
    reach(rig, "delete", AttemptSpec(attempt.id, "", "", region=found.region), "absent")
    cancel, terminate = (one for one in rig.calls if one["Action"].startswith(("Cancel", "Terminate")))
    assert cancel["SpotInstanceRequestId.1"] == request["SpotInstanceRequestId"]
    assert terminate["InstanceId.1"] == request["InstanceId"]


def test_a_start_waits_for_spot_capacity_and_is_refused_for_other_capacity(rig):
    attempt = reach(rig, "stop", running(rig, scheduling=SPOT)[0], "stopped")
    rig.answer("StartInstances", error("IncorrectSpotRequestState"), times=1)
    rig.answer("StartInstances", error("InsufficientInstanceCapacity", 500), times=1)
    assert rig.launcher().create(attempt).step == "Waiting for spot capacity"
    with pytest.raises(Refused):
        rig.launcher().create(attempt)


def test_a_one_time_spot_machine_says_that_it_cannot_stop(rig):
    attempt, _ = running(rig, scheduling=SPOT | {"instance_termination_action": "DELETE"})
    with pytest.raises(ProviderError, match="Delete it instead"):
        rig.launcher().stop(attempt)


def test_the_log_is_read_on_old_types_and_is_not_needed_to_run(rig):
    attempt, _ = running(rig)
    rig.answer("GetConsoleOutput", error("UnsupportedOperation"), times=1)
    assert rig.launcher().observe(attempt).log
    rig.answer("GetConsoleOutput", error("UnauthorizedOperation", 403))
    seen = rig.launcher().observe(attempt)
    assert (seen.presence, seen.log) == ("running", None)


def test_the_host_key_is_read_from_the_console(rig):
    (attempt, _), host_key = running(rig), generate_key()[1]
    printed = f"-----BEGIN SSH HOST KEY KEYS-----\r\n{host_key} root@vm\r\n-----END SSH HOST KEY KEYS-----"
    rig.answer("GetConsoleOutput", console(printed))
    assert rig.launcher().observe(attempt).ssh.host_key == host_key


def test_keys_of_another_account_do_not_make_a_machine_look_deleted(rig):
    attempt, _ = running(rig)
    rig.settings["access_key_id"] = "another-key"
    rig.answer("GetCallerIdentity", reword("123456789012", "222222222222"))
    for name in ("observe", "create", "stop", "delete"):
        with pytest.raises(ProviderError, match="account 222222222222, but this source belongs to 123456789012"):
            call(rig, name, attempt)
    assert rig.machines_of(attempt) == 1
