"""Launching on EC2. Every call starts by looking for the machine by its tags, in its stored region."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from scheduler_core.model.observation import SSH_PORT, Observation, SshAddress
from scheduler_core.providers.aws.api import Ec2, tags_on
from scheduler_core.providers.aws.config import AwsConfig
from scheduler_core.providers.aws.errors import AwsError, refusing
from scheduler_core.providers.aws.instances import (
    client_token,
    early_end_of,
    ending_of,
    find_instances,
    is_alive,
    is_no_copy,
    listed_in,
    presence_of,
    remains_of,
    tagged,
)
from scheduler_core.providers.aws.plan import InstanceSettings, can_stop, make_plan, run_parameters, user_data_of
from scheduler_core.providers.aws.regions import region_of
from scheduler_core.providers.aws.submission import Submission
from scheduler_core.providers.dialing.emulators import is_emulator
from scheduler_core.providers.dialing.vm import VmLauncher, host_key_on
from scheduler_core.providers.protocol import (
    AttemptSpec,
    Denied,
    Json,
    Listed,
    ProviderError,
    Refused,
    Sighting,
    Site,
)
from scheduler_core.providers.tags import ATTEMPT_TAG, INSTALLATION_TAG, LOGIN_TAG, tags_of
from scheduler_core.providers.web import patiently

LOG_WINDOW = timedelta(hours=1)  # after a start; from then on the log stays as it was last read
BOOTING = "Starting the instance"
UNSURE = "Waiting to see whether AWS made the instance"


@dataclass(frozen=True, slots=True)
class _Look:
    ec2: Ec2
    tags: dict[str, str]
    submission: Submission
    instances: list[Json]  # all that have its tags
    instance: Json | None  # the machine itself


class AwsLauncher(VmLauncher):
    def __init__(self, config: AwsConfig, site: Site) -> None:
        self._config, self._site = config, site

    @property
    def is_emulated(self) -> bool:
        return is_emulator(self._config.endpoint_url, "amazonaws.com", "amazonaws.com.cn", "api.aws")

    def create(self, attempt: AttemptSpec) -> Observation:
        look = self._look(attempt)
        if look.instance and presence_of(look.instance) == "stopped":
            return self._start(look, look.instance)
        if attempt.has_run or (look.instance and is_alive(look.instance)):
            return self._report(look, attempt)
        if look.instance:
            raise early_end_of(look.instance)
        submission = look.submission
        if submission.instance_id or submission.refusal:
            return self._await_listing(submission)
        if submission.plan and not submission.made_by:
            return self._run(look, attempt, submission.plan)
        user_data_of(attempt, self._config.default_login)
        with refusing():
            plan = submission.plan or make_plan(look.ec2, self._config, attempt, self._site.installation_id)
        return Observation("starting", plan.summary, handle=submission.but(plan=plan, made_by=None).handle)

    def observe(self, attempt: AttemptSpec) -> Observation:
        return self._report(self._look(attempt), attempt)

    def stop(self, attempt: AttemptSpec) -> Observation:
        look = self._look(attempt)
        if not look.instance:
            return self._report(replace(look, submission=look.submission.closed()), attempt)
        if is_alive(look.instance) and not can_stop(attempt):
            raise ProviderError("AWS cannot stop a spot machine whose termination action is DELETE. Delete it instead.")
        # AWS does not stop one that is still pending, so that waits for a later call.
        if running := [one["InstanceId"] for one in look.instances if presence_of(one) == "running"]:
            look.ec2.call("stop_instances", InstanceIds=running)
            return Observation("stopping", handle=look.submission.handle)
        return self._report(look, attempt)

    def delete(self, attempt: AttemptSpec) -> Observation:
        look = self._look(attempt)
        submission, remains = look.submission.closed(), remains_of(look.ec2, look.tags, look.instances)
        if remains.spot_request_ids:  # first, or a request would replace the instance
            look.ec2.call("cancel_spot_instance_requests", SpotInstanceRequestIds=remains.spot_request_ids)
        if remains.instance_ids:
            look.ec2.call("terminate_instances", InstanceIds=remains.instance_ids)
        if remains or (not look.instance and submission.may_yet_show(self._site)):
            return Observation("deleting", "" if remains else UNSURE, handle=submission.handle)
        return Observation("absent", handle=submission.handle)

    def list_machines(self) -> dict[str, Listed]:
        return {key: found for region in self._config.whole_regions for key, found in self._listed_in(region).items()}

    def watch(self, node_name: str) -> dict[str, Sighting]:
        found: dict[str, list[Json]] = {}
        ours = tagged({INSTALLATION_TAG: self._site.installation_id})
        for region in self._config.whole_regions:
            for instance in filter(is_no_copy, find_instances(Ec2(self._config, self._site, region), ours)):
                found.setdefault(tags_on(instance)[ATTEMPT_TAG], []).append(instance)
        return {
            attempt_id: Sighting(str(list(map(_mark, instances))), is_booting=any(map(_is_booting, instances)))
            for attempt_id, instances in found.items()
        }

    def _listed_in(self, region: str) -> dict[str, Listed]:
        return patiently(lambda: listed_in(Ec2(self._config, self._site, region), self._site.installation_id))

    def _look(self, attempt: AttemptSpec) -> _Look:
        ec2, submission = Ec2(self._config, self._site, region_of(attempt.region)), Submission.of(attempt, self._site)
        tags = tags_of(self._site.installation_id, attempt.id)
        if submission.instance_id:
            submission.forget_sending(self._site)
        instances = list(filter(is_no_copy, find_instances(ec2, tagged(tags))))
        if submission.instance_id and submission.instance_id not in (one["InstanceId"] for one in instances):
            instances += find_instances(ec2, {"instance-id": [submission.instance_id]})  # its tags may have been edited
        candidates = (
            *(one for one in instances if one["InstanceId"] == submission.instance_id),
            *(one for one in instances if one.get("ClientToken") == client_token(attempt)),
        )
        instance = next(iter(candidates), None)
        if instance and not submission.instance_id:
            submission = submission.but(instance_id=instance["InstanceId"], made_by=instance["LaunchTime"], refusal="")
        return _Look(ec2, tags, submission, instances, instance)

    def _run(self, look: _Look, attempt: AttemptSpec, plan: InstanceSettings) -> Observation:
        parameters = run_parameters(plan, attempt, self._site.installation_id)
        is_first = look.submission.note_sending(self._site)
        try:
            with refusing():
                [instance] = look.ec2.call("run_instances", **parameters)["Instances"]
        except Refused as refusal:
            if is_first:
                look.submission.forget_sending(self._site)
                raise
            held = look.submission.but(refusal=str(refusal), denied=isinstance(refusal, Denied))
            return self._await_listing(held.closed())
        return Observation(
            "starting", BOOTING, handle=look.submission.but(instance_id=instance["InstanceId"]).closed().handle
        )

    def _await_listing(self, submission: Submission) -> Observation:
        if submission.may_yet_show(self._site):
            return Observation("starting", UNSURE if submission.refusal else BOOTING, handle=submission.handle)
        if submission.refusal:
            raise (Denied if submission.denied else Refused)(submission.refusal)
        raise ProviderError(f"AWS accepted the launch as {submission.instance_id}, but does not list that instance.")

    def _start(self, look: _Look, instance: Json) -> Observation:
        try:
            with refusing():
                look.ec2.call("start_instances", InstanceIds=[instance["InstanceId"]])
        except AwsError as error:
            if error.code != "IncorrectSpotRequestState":
                raise
            # Only AWS starts an instance that it has interrupted, which it does as soon as it has capacity.
            return Observation("starting", "Waiting for spot capacity", handle=look.submission.handle)
        return Observation("starting", BOOTING, handle=look.submission.handle)

    def _report(self, look: _Look, attempt: AttemptSpec) -> Observation:
        instance, handle = look.instance, look.submission.handle
        if not instance and look.submission.may_yet_show(self._site):
            if attempt.has_run:
                raise ProviderError("AWS does not list this new instance at the moment.")
            return Observation("starting", handle=handle)
        ended_by, cause = ending_of(instance) if instance else ("", "AWS no longer lists it.")
        if not instance or not is_alive(instance):
            is_left = remains_of(look.ec2, look.tags, look.instances)
            return Observation("deleting" if is_left else "absent", ended_by=ended_by, cause=cause, handle=handle)
        seen = Observation(presence_of(instance), ended_by=ended_by, cause=cause, handle=handle)
        if seen.presence != "running":
            return replace(seen, step=BOOTING if seen.presence == "starting" else "")
        log = _console_output(look.ec2, instance)
        return replace(seen, ssh=self._ssh_address(instance, log), launched_at=instance["LaunchTime"], log=log)

    def _ssh_address(self, instance: Json, console: str | None) -> SshAddress:
        host = instance.get("PublicIpAddress") or instance.get("PrivateIpAddress") or instance["Ipv6Address"]
        login = tags_on(instance).get(LOGIN_TAG, self._config.default_login)
        return SshAddress(host, SSH_PORT, login, host_key_on(console), self._config.jump_host)


def _mark(instance: Json) -> list[object]:
    names = ("InstanceId", "State", "StateReason", "LaunchTime", "PublicIpAddress", "PrivateIpAddress", "Ipv6Address")
    return [instance.get(name) for name in names]


def _is_booting(instance: Json) -> bool:
    return presence_of(instance) == "running" and datetime.now(UTC) - instance["LaunchTime"] < LOG_WINDOW


def _console_output(ec2: Ec2, instance: Json) -> str | None:
    """A machine runs whether or not its log can be read."""
    if _is_booting(instance):
        with suppress(ProviderError):
            try:
                reply = ec2.call("get_console_output", InstanceId=instance["InstanceId"], Latest=True)
            except AwsError as error:
                if error.code != "UnsupportedOperation":  # types from before Nitro keep only the output of the boot
                    raise
                reply = ec2.call("get_console_output", InstanceId=instance["InstanceId"])
            return str(reply.get("Output", "")).replace("\r\n", "\n")
    return None
