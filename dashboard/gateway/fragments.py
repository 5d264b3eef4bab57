from typing import Any

from django.http import QueryDict

from dashboard.accounts.models import User
from dashboard.gateway.client_names import client_name
from dashboard.live.registry import fragment
from dashboard.machines.access import find_machine
from dashboard.machines.logging_in import connection_to, private_key, why_keys_stay, why_nodeyard_cannot_log_in
from dashboard.machines.web.fragments import ONE_MACHINE
from scheduler_core.lifecycle.states import State
from scheduler_core.model.ssh_keys import fingerprint


@fragment("machine-connect", "gateway/connect.html", topics=ONE_MACHINE)
def connect(user: User, params: QueryDict) -> dict[str, Any]:
    machine = find_machine(params.get("id", ""))
    is_owner = machine.launch.owner_id == user.pk
    context: dict[str, Any] = {"machine": machine, "is_owner": is_owner, "may_enter": machine.lets_in(user)}
    if not context["may_enter"] or machine.state != State.RUNNING or not (connection := connection_to(machine)):
        return context
    if is_owner and connection.key_path:
        context["save_key"] = connection.save_key_command(private_key(user, machine))
    return context | {
        "connection": connection if is_owner else connection.for_guest(),
        "host_fingerprint": connection.address.host_key and fingerprint(connection.address.host_key),
        "why_no_terminal": why_nodeyard_cannot_log_in(machine),
        "client_line": f"nyard ssh {client_name(machine, is_owner=is_owner)}",
    }


@fragment("machine-guests", "gateway/guests.html", topics=ONE_MACHINE)
def guests(user: User, params: QueryDict) -> dict[str, Any]:
    machine = find_machine(params.get("id", ""))
    listed, admitted = list(machine.guests.order_by("username")), machine.admitted_guests()
    return {
        "machine": machine,
        "guests": [(one, one in admitted, machine.is_managed_by(user) or one.pk == user.pk) for one in listed],
        "why_keys_stay": why_keys_stay(machine),
        "typed": params.get("typed", ""),
        "may_add": machine.launch.owner_id == user.pk and user.may_launch and not machine.simulated,
    }
