"""A machine's log and key as files, for the page and the API alike."""

import re
from uuid import UUID

from django.http import HttpResponse
from django.utils.cache import add_never_cache_headers
from django.utils.http import content_disposition_header
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.accounts.access import UserRequest
from dashboard.base.refusals import Invalid
from dashboard.machines.access import find_machine, managed_machine
from dashboard.machines.logging_in import key_file_name, private_key
from dashboard.machines.logs import read_log
from scheduler_core.model.output import Program


@require_safe
def log(request: UserRequest, machine_id: UUID) -> HttpResponse:
    if not re.fullmatch("[0-9]{1,18}", offset := request.GET.get("offset", "0")):
        raise Invalid("offset must be a number of bytes.", fields=["offset"])
    return log_from(request, machine_id, int(offset))


def log_from(request: UserRequest, machine_id: UUID, offset: int, only: Program | None = None) -> HttpResponse:
    machine = managed_machine(request.user, machine_id)
    part = read_log(machine.id, offset, only)
    reply = _text_file(part.data, f"{key_file_name(machine)}.log")
    reply["Log-Start"], reply["Log-End"] = part.start, part.end
    add_never_cache_headers(reply)
    return reply


@require_safe
@never_cache
def key(request: UserRequest, machine_id: UUID) -> HttpResponse:
    machine = find_machine(machine_id)
    return _text_file(private_key(request.user, machine), key_file_name(machine))


def _text_file(text: str | bytes, name: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=name)}
    return HttpResponse(text, content_type="text/plain; charset=utf-8", headers=headers)
