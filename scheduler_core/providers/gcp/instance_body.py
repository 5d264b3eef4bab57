"""From an order to the body of the call that makes its instance."""

import math
from dataclasses import replace

from scheduler_core.lifecycle.progress import has_fixed_limit
from scheduler_core.model.node import NODE_NAME_KEY
from scheduler_core.providers.cloud_config import DEFAULT_DISK_GIB
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.default_images import default_for, image_of
from scheduler_core.providers.gcp import firewall, hardware, metadata_keys
from scheduler_core.providers.gcp.api import Compute
from scheduler_core.providers.gcp.config import GcpConfig
from scheduler_core.providers.gcp.hardware import MachineType
from scheduler_core.providers.gcp.spelling import image_path, region_of, service_account
from scheduler_core.providers.gcp.startup import run_once
from scheduler_core.providers.protocol import AttemptSpec, Denied, Json, Refused
from scheduler_core.providers.tags import native_name, tags_of

LONGEST_RUN_SECONDS = 120 * 24 * 3600  # that Google takes
MAX_METADATA_VALUE_BYTES = 256 * 1024


def instance_body(api: Compute, config: GcpConfig, attempt: AttemptSpec, installation_id: str) -> Json:
    """Looks up the machine type and the image, and changes nothing."""
    kind, zone = _machine_type(api, attempt), f"zones/{attempt.region}"
    labels = {**attempt.metadata, **tags_of(installation_id, attempt.id)}
    disk = _boot_disk(api, config, attempt, kind) | {"labels": labels}
    body: Json = {
        "name": native_name(attempt.id),
        "description": f"{attempt.name}, launched by {attempt.owner} from Nodeyard",
        "machineType": f"{zone}/machineTypes/{kind.name}",
        "labels": labels,
        "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
        "networkInterfaces": [_interface(config, attempt.region)],
        "tags": {"items": ["nodeyard", firewall.network_tag(config)] if config.manage_firewall else ["nodeyard"]},
        "metadata": {"items": [{"key": key, "value": value} for key, value in _metadata(attempt).items() if value]},
        "scheduling": _scheduling(attempt, kind) | _node_choice(attempt),
    }
    if kind.attached:
        accelerator = f"{zone}/acceleratorTypes/{kind.gpu_model}"
        body["guestAccelerators"] = [{"acceleratorType": accelerator, "acceleratorCount": kind.gpus}]
    if permission_set := attempt.request.machine.instance_permission_set:
        body["serviceAccounts"] = [service_account(permission_set)]
    return body


def _machine_type(api: Compute, attempt: AttemptSpec) -> MachineType:
    name = attempt.instance_type.partition("+")[0]
    if not (kind := hardware.custom_type(name)):
        if not (listed := api.find(f"zones/{attempt.region}/machineTypes/{name}")):
            raise Refused(f"Google Cloud has no machine type {name} in {attempt.region}.")
        kind = MachineType.of(listed)
    # The name of the offer or the shape has the count that is paid for, which may be more than was asked for.
    if attached := hardware.attached_in(attempt.node_name) or hardware.attached_in(attempt.instance_type):
        kind = replace(kind, gpu_model=attached[0], gpus=attached[1], attached=True)
    if kind.gpus < len(attempt.cards):
        raise Refused(f"{kind.full_name} has {kind.gpus} GPUs, and the machine needs {len(attempt.cards)}.")
    return kind


def _boot_disk(api: Compute, config: GcpConfig, attempt: AttemptSpec, kind: MachineType) -> Json:
    choice = image_of(attempt, default_for(config, kind.cards))
    name, field = choice.name, choice.field
    if not (image := api.find(image_path(name))):
        raise Denied(f"Google Cloud has no image {name}. Change {field}.")
    if "architecture" in image and (image["architecture"] == "ARM64") != kind.arm:
        raise Denied(f"The image {name} is for another processor than that of {kind.name}. Set machine.image.")
    size_gib = math.ceil(attempt.disk_gib or DEFAULT_DISK_GIB)
    if size_gib < int(image.get("diskSizeGb", 0)):
        raise Denied(f"The image {name} needs a disk of {image['diskSizeGb']} GiB. Raise resources.disk_gib.")
    disk_type = f"zones/{attempt.region}/diskTypes/{hardware.boot_disk_type(kind.name)}"
    return {"sourceImage": image["selfLink"], "diskSizeGb": str(size_gib), "diskType": disk_type}


def _interface(config: GcpConfig, zone: str) -> Json:
    interface: Json = {"network": firewall.network_path(config)}
    if name := config.subnetwork:
        interface["subnetwork"] = name if "/" in name else f"regions/{region_of(zone)}/subnetworks/{name}"
    if config.public_address:  # an ephemeral one, which goes with the instance
        interface["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT", "name": "External NAT"}]
    return interface


def _metadata(attempt: AttemptSpec) -> dict[str, str]:
    return {
        # Under OS Login, which a project may turn on for all its instances, these keys would be ignored.
        "enable-oslogin": "FALSE",
        "block-project-ssh-keys": "TRUE",
        metadata_keys.ITEM: "\n".join(metadata_keys.key_lines(attempt.public_keys)),
        # For the variables of logins.
        "user-data": user_data((), "", login=metadata_keys.LOGIN, max_bytes=MAX_METADATA_VALUE_BYTES),
        "startup-script": attempt.boot_script and run_once(attempt.boot_script, attempt.id),
    }


def _scheduling(attempt: AttemptSpec, kind: MachineType) -> Json:
    derived, maintenance = attempt.scheduling, attempt.scheduling.on_host_maintenance
    if not hardware.can_migrate(kind):
        if attempt.request.scheduling.on_host_maintenance == "MIGRATE":
            raise Denied(f"{kind.full_name} cannot be moved while it runs. Leave out scheduling.on_host_maintenance.")
        maintenance = "TERMINATE"
    fields: Json = {
        "provisioningModel": derived.provisioning_model,
        "preemptible": derived.preemptible,
        "automaticRestart": derived.automatic_restart,
        "onHostMaintenance": maintenance,
        # Google only ever stops the older preemptible kind. If it is to be deleted, we do that.
        "instanceTerminationAction": None if has_fixed_limit(derived) else derived.instance_termination_action,
    }
    # We alone end a job, and keep a project's max_lifetime that is longer than Google counts.
    if not derived.max_run_duration or derived.max_run_duration > LONGEST_RUN_SECONDS:
        fields["instanceTerminationAction"] = fields["instanceTerminationAction"] if derived.preemptible else None
    else:
        fields["maxRunDuration"] = {"seconds": str(math.ceil(derived.max_run_duration))}
        if kind.local_ssd and derived.instance_termination_action == "STOP":
            fields["onInstanceStopAction"] = {"discardLocalSsd": True}
    return {name: value for name, value in fields.items() if value is not None}


def _node_choice(attempt: AttemptSpec) -> Json:
    """Placement has applied the affinities, perhaps to labels that only we know, so Google is told their result."""
    if hardware.is_offer(attempt.node_name):
        return {}  # any affinity, even NOT_IN, would make it sole-tenant
    if not attempt.scheduling.asks_for_a_group:
        # Such a node can be read a moment before its group is.
        raise Refused(f"{attempt.node_name} is a sole-tenant node, and takes only machines with an IN node affinity.")
    pin = {"nodeAffinities": [{"key": NODE_NAME_KEY, "operator": "IN", "values": [attempt.node_name]}]}
    return pin | ({"minNodeCpus": attempt.scheduling.min_node_cpus} if attempt.scheduling.min_node_cpus else {})
