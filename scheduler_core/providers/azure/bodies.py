"""What is sent to Azure to make each part of a machine."""

import base64
import math
from collections.abc import Sequence

from scheduler_core.model.requests.scheduling import is_spot
from scheduler_core.model.ssh_keys import generate_key, public_key_of
from scheduler_core.providers.azure.config import LOGIN, MAX_CUSTOM_DATA_BYTES, identities_in
from scheduler_core.providers.azure.names import ADDRESSES, DISKS, INTERFACES, Names
from scheduler_core.providers.azure.offers import zone_of
from scheduler_core.providers.cloud_config import DEFAULT_DISK_GIB
from scheduler_core.providers.cloud_init import user_data
from scheduler_core.providers.guest import host_name
from scheduler_core.providers.protocol import AttemptSpec, Json
from scheduler_core.providers.tags import tags_of

SUBNET_NAME = "machines"
_ADDRESS_SPACE = "10.213.0.0/16"
_GOES_WITH_VM = {"deleteOption": "Delete"}


def network() -> Json:
    subnet = {"name": SUBNET_NAME, "properties": {"addressPrefix": _ADDRESS_SPACE}}
    return {"addressSpace": {"addressPrefixes": [_ADDRESS_SPACE]}, "subnets": [subnet]}


def security_rules(ssh_networks: Sequence[str]) -> list[Json]:
    inbound = {"direction": "Inbound", "sourcePortRange": "*", "destinationAddressPrefix": "*"}
    ssh = {"access": "Allow", "protocol": "Tcp", "destinationPortRange": "22", "priority": 1000}
    # Azure's own rules would admit every port from the rest of the network.
    rest = {"access": "Deny", "protocol": "*", "destinationPortRange": "*", "priority": 4096}
    # Azure takes no /0 in a list of prefixes.
    anywhere = any(prefix.endswith("/0") for prefix in ssh_networks)
    source: Json = {"sourceAddressPrefix": "*"} if anywhere else {"sourceAddressPrefixes": sorted(ssh_networks)}
    return [
        *([{"name": "ssh", "properties": inbound | ssh | source}] if ssh_networks else []),
        {"name": "nothing-else", "properties": inbound | rest | {"sourceAddressPrefix": "*"}},
    ]


def address(attempt: AttemptSpec, names: Names) -> Json:
    properties = {"publicIPAllocationMethod": "Static"}
    return _common(attempt, names) | _zones(attempt) | {"sku": {"name": "Standard"}, "properties": properties}


def interface(attempt: AttemptSpec, names: Names, subnet: str, security_group: str, *, public: bool) -> Json:
    settings: Json = {"subnet": {"id": subnet}, "privateIPAllocationMethod": "Dynamic"}
    if public:
        settings["publicIPAddress"] = {"id": names.part(ADDRESSES, attempt.id), "properties": _GOES_WITH_VM}
    properties = {
        "networkSecurityGroup": {"id": security_group},
        "ipConfigurations": [{"name": "primary", "properties": settings}],
    }
    return _common(attempt, names) | {"properties": properties}


def virtual_machine(attempt: AttemptSpec, names: Names, image: str) -> Json:
    disk = {
        "name": names.part(DISKS, attempt.id).rpartition("/")[2],
        "createOption": "FromImage",
        "diskSizeGB": math.ceil(attempt.disk_gib or DEFAULT_DISK_GIB),
        "managedDisk": {"storageAccountType": "StandardSSD_LRS"},
    }
    reference = dict(zip(("publisher", "offer", "sku", "version"), image.split(":"), strict=True))
    properties = {
        "hardwareProfile": {"vmSize": attempt.instance_type},
        "storageProfile": {"imageReference": reference, "osDisk": disk | _GOES_WITH_VM},
        "osProfile": _guest(attempt),
        "networkProfile": {
            "networkInterfaces": [{"id": names.part(INTERFACES, attempt.id), "properties": _GOES_WITH_VM}]
        },
    }
    return _common(attempt, names) | _zones(attempt) | _identity(attempt) | {"properties": properties | _spot(attempt)}


def _common(attempt: AttemptSpec, names: Names) -> Json:
    ours = tags_of(names.installation_id, attempt.id)
    return {"location": attempt.region, "tags": {**attempt.metadata, **ours}}


def _zones(attempt: AttemptSpec) -> Json:
    return {"zones": [zone]} if (zone := zone_of(attempt.node_name)) else {}


def _identity(attempt: AttemptSpec) -> Json:
    if not (identities := identities_in(attempt.request.machine.instance_permission_set)):
        return {}
    assigned: Json = {identity: {} for identity in identities}
    return {"identity": {"type": "SystemAssigned, UserAssigned", "userAssignedIdentities": assigned}}


def _spot(attempt: AttemptSpec) -> Json:
    if not is_spot(attempt.scheduling):
        return {}
    ceiling = attempt.request.machine.spot_price
    return {
        "priority": "Spot",
        "evictionPolicy": "Delete" if attempt.scheduling.instance_termination_action == "DELETE" else "Deallocate",
        "billingProfile": {"maxPrice": round(ceiling, 5) if ceiling else -1},
    }


def _guest(attempt: AttemptSpec) -> Json:
    # Azure insists on one key of a type that it knows, and cloud-init adds them all. That one gets no mark and so
    # stays for good: it is Nodeyard's own, or else a stand-by whose other half nobody holds.
    key = public_key_of(attempt.login_key) if attempt.login_key else generate_key()[1]
    data = user_data(attempt.public_keys, attempt.boot_script, login=LOGIN, max_bytes=MAX_CUSTOM_DATA_BYTES)
    return {
        "computerName": host_name(attempt.name) or "machine",
        "adminUsername": LOGIN,
        "customData": base64.b64encode(data.encode()).decode(),
        "linuxConfiguration": {
            "disablePasswordAuthentication": True,
            "ssh": {"publicKeys": [{"path": f"/home/{LOGIN}/.ssh/authorized_keys", "keyData": key}]},
        },
    }
