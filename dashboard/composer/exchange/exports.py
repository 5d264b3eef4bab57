"""A request or template in its three written forms, as far as this user may see it."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from django.conf import settings

from dashboard.accounts.access import UserRequest
from dashboard.accounts.models import User
from dashboard.base.refusals import NotFound
from dashboard.catalog.models import MachineTemplate
from dashboard.catalog.resolving import find_template, resolve_request
from dashboard.catalog.tenancy.node_templates import template_named
from scheduler_core.formats.pulumi.resources import Note
from scheduler_core.formats.pulumi.write import Program, request_values, write_node_template, write_request
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.paths import nest

_SCRIPT = "machine.startup_script"
_LONGEST_ARGUMENT = 100_000  # Linux starts no program with one of 128 KiB
KEY_WARNING = Note("machine.ssh_private", "A private key is never exported.")
ENV_WARNING = Note("machine.env", "Variables may be secrets, and are never exported.")


class Export(NamedTuple):
    name: str
    pulumi: str
    document: dict[str, Any]
    curl: str
    warnings: list[Note]


def export_request(request: UserRequest, document: Mapping[str, Any]) -> Export:
    """Raises InvalidInput if the request cannot be used."""
    resolved = resolve_request(document)
    values, warnings = request_values(document), [KEY_WARNING] if resolved.ssh_public else []
    warnings += [ENV_WARNING] if resolved.env else []
    spelt_out = values
    if template := find_template(resolved.request.template or ""):
        inherited, hidden = _visible(template, request.user)
        spelt_out, unwritten = _over(inherited, values, resolved.document())
        warnings += unwritten + (hidden if _SCRIPT not in values else [])
    return _export(request, "request", write_request(spelt_out), nest(values), "schedule", warnings)


def export_machine_template(request: UserRequest, name: str) -> Export:
    if not (template := find_template(name)):
        raise NotFound(f"There is no template named {name[:63]}.")
    values, warnings = _visible(template, request.user)
    warnings += [ENV_WARNING] if (template.request.get("machine") or {}).get("env") else []
    own = {"name": template.name, "description": template.description, "locked": template.locked}
    document = own | {"request": nest(values)}
    return _export(request, template.name, write_request(values, own), document, "templates", warnings)


def export_node_template(request: UserRequest, name: str) -> Export:
    # With its request id, sending it again would give back the old template in place of a new one.
    template = template_named(name).as_core().model_copy(update={"request_id": None})
    document = template.model_dump(mode="json")
    return _export(request, template.name, write_node_template(template), document, "node-templates", [])


def _visible(template: MachineTemplate, user: User) -> tuple[dict[str, Any], list[Note]]:
    values = request_values(template.request)
    if not user.is_admin and values.pop(_SCRIPT, None):
        return values, [Note(_SCRIPT, f"The script of the template {template.name} is left out: only admins see it.")]
    return values, []


def _over(inherited: dict[str, Any], given: dict[str, Any], meant: dict[str, Any]) -> tuple[dict[str, Any], list[Note]]:
    """Pulumi knows no templates, so their values are written out, unless that would be another request."""
    with suppress(InvalidInput):
        if resolve_request(nest(inherited | given)).document() == meant:
            return inherited | given, []
    text = "This request changes part of the template's size, so the program holds only the changes."
    return given, [Note("template", text)]


def _export(
    request: UserRequest, name: str, program: Program, document: dict[str, Any], route: str, warnings: list[Note]
) -> Export:
    path = f"/api/v1/{route}"
    address = settings.SITE_URL + path if settings.SITE_URL else request.build_absolute_uri(path)
    return Export(name, program.text, document, curl_line(address, document), warnings + program.warnings)


def curl_line(address: str, document: Mapping[str, Any]) -> str:
    """The body is ASCII on one line, so no character in it can act on a terminal."""
    body = shlex.quote(json.dumps(document).replace("\x7f", "\\u007f"))
    curl = f'curl -H "Authorization: Bearer $token" -H "Content-Type: application/json" {shlex.quote(address)}'
    return f"{curl} -d {body}" if len(body) < _LONGEST_ARGUMENT else f"printf %s {body} | {curl} -d @-"
