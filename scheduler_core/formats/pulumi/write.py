"""A request or a node template as a Pulumi YAML program."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from scheduler_core.formats.pulumi.differences import differences
from scheduler_core.formats.pulumi.expressions import escaped, function_in
from scheduler_core.formats.pulumi.iterative import ITERATIVE_CLOUDS
from scheduler_core.formats.pulumi.read import canonical
from scheduler_core.formats.pulumi.resources import (
    ASKED,
    DERIVED,
    INSTANCE,
    INSTANCE_TEMPLATE,
    LABEL_FIELDS,
    MACHINE,
    NODE_TEMPLATE,
    OWN_VARIABLE,
    SCHEDULER,
    Note,
    ResourceType,
    camel_case,
    query_for_nova,
    settings_in,
)
from scheduler_core.formats.pulumi.text import dump
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node_templates.node_template import NodeTemplate
from scheduler_core.model.requests.parsing import parse_request, parse_values
from scheduler_core.model.requests.paths import nest, paths_under
from scheduler_core.model.requests.request import INFER
from scheduler_core.model.requests.scheduling import derive_scheduling

_MODEL, _DISK = "scheduling.provisioning_model", "resources.disk_gib"
_HARDWARE = ("resources.cpus", "resources.memory_gib", "resources.gpus")
_EMPTY: tuple[Any, ...] = (None, [], {})
_HEADER = f"# Written by Nodeyard. The variable {OWN_VARIABLE} keeps what no resource has a property for.\n"


class Program(NamedTuple):
    text: str
    warnings: list[Note]


def request_values(document: Mapping[str, Any]) -> dict[str, Any]:
    """A request's checked values by path, as an import gives them back."""
    written = parse_values(document)
    cleared = [path for part, value in document.items() if value is None for path in paths_under(part)]
    return canonical(dict.fromkeys(cleared) | written)


def write_request(values: dict[str, Any], machine_template: Mapping[str, Any] | None = None) -> Program:
    """`values` are those of `request_values`. `machine_template` is a name, a description and locks."""
    fields, rest = _shared_out(values)
    derived = _derived_scheduling(values) if INSTANCE_TEMPLATE in fields else {}
    resources = {kind: _properties(kind, held, derived) for kind, held in fields.items()}
    asked = {kind: [name for name in kind.fillers if name not in resources[kind]] for kind in resources}
    if "instanceType" in asked.get(MACHINE, ()) and not any(values.get(path) for path in _HARDWARE):
        asked[MACHINE].remove("instanceType")
    for kind, names in asked.items():
        resources[kind] = {name: kind.fillers[name] for name in names} | resources[kind]
    # Pulumi would take a map with a key such as fn::join for a call, wherever it stood.
    calls = {path: value for path, value in rest.items() if function_in(value)}
    own = {"request": nest({path: value for path, value in rest.items() if path not in calls})}
    more = {"requestJson": calls and json.dumps(nest(calls)), "machineTemplate": machine_template, "derived": derived}
    warnings = list(_program_warnings(fields, rest, machine_template))
    for kind, held in fields.items():
        stand_ins = {"instance_type": "?"} if "instanceType" in asked[kind] else {}
        warnings += differences(kind, held | stand_ins)
    name = (machine_template or {}).get("name") or "nodeyard-request"
    return _program(name, resources, own | {key: value for key, value in more.items() if value}, warnings)


def write_node_template(template: NodeTemplate) -> Program:
    fields = {name: value for name, value in template.model_dump(exclude={"request_id"}).items() if value}
    if function_in(template.node_affinity_labels):
        raise InvalidInput("A label's key starts with fn::, which Pulumi YAML takes for a function. Rename the label.")
    properties = dict(NODE_TEMPLATE.fillers) | _camel_cased(escaped(fields))
    return _program(template.name, {NODE_TEMPLATE: properties}, {}, differences(NODE_TEMPLATE, fields))


def _program(
    name: str, resources: dict[ResourceType, dict[str, Any]], own: dict[str, Any], warnings: list[Note]
) -> Program:
    fillers = [
        filler for kind, given in resources.items() for key, filler in kind.fillers.items() if given.get(key) == filler
    ]
    config = dict.fromkeys(settings_in(fillers), ASKED)
    if config:
        advice = f"The providers need {', '.join(config)}. Give each with “pulumi config set”."
        warnings = [Note("config", advice), *warnings]
    program = {
        "name": re.sub(r"[^\w.-]", "-", name, flags=re.ASCII),
        "runtime": "yaml",
        **({"config": config} if config else {}),
        "variables": {OWN_VARIABLE: escaped(own)},
        "resources": {kind.name: {"type": kind.token, "properties": given} for kind, given in resources.items()},
    }
    return Program(_HEADER + dump(program), warnings)


def _fits_its_property(path: str, value: Any) -> bool:
    if value in _EMPTY or function_in(value):
        return False
    if path in ("filters.mru", "filters.sru", "filters.hru", _DISK):
        return isinstance(value, int)
    if path == "machine.kubernetes_node_selector":
        return INFER not in value.values()
    return path != "machine.cloud" or value in ITERATIVE_CLOUDS


def _shared_out(values: dict[str, Any]) -> tuple[dict[ResourceType, dict[str, Any]], dict[str, Any]]:
    """The fields of each resource that the request needs, and by path the values that none holds."""
    fitting = {path: value for path, value in values.items() if _fits_its_property(path, value)}
    parts = nest(fitting)
    fields = {
        kind: {name: value for name, value in parts.get(kind.part, {}).items() if name in kind.fields}
        for kind in (SCHEDULER, MACHINE, INSTANCE, INSTANCE_TEMPLATE)
    }
    held = {path for kind in fields for name in fields[kind] for path in paths_under(f"{kind.part}.{name}")}
    has_machine = fields[MACHINE] or ("resources" in parts and not fields[SCHEDULER] and not fields[INSTANCE])
    if has_machine and _DISK in fitting:
        fields[MACHINE]["instance_hdd_size"] = fitting[_DISK]
        held.add(_DISK)
    if has_machine and _MODEL in fitting:
        fields[MACHINE]["spot"] = fitting[_MODEL] == "SPOT"
        if len(fields[INSTANCE_TEMPLATE]) == 1:
            del fields[INSTANCE_TEMPLATE]
    rest = {path: value for path, value in values.items() if path not in held or path not in fitting}
    return {kind: given for kind, given in fields.items() if given or (kind is MACHINE and has_machine)}, rest


def _derived_scheduling(values: dict[str, Any]) -> dict[str, Any]:
    """The provider's own defaults would make Compute Engine refuse spot, a GPU or a time limit."""
    of_no_job = values | {"machine.command": None}  # it knows no jobs, and refuses an action that nothing sets off
    worked_out = derive_scheduling(parse_request(nest(of_no_job))).model_dump(exclude_none=True)
    return {camel_case(name): value for name, value in worked_out.items() if values.get(f"scheduling.{name}") is None}


def _properties(kind: ResourceType, fields: dict[str, Any], derived: dict[str, Any]) -> dict[str, Any]:
    fields = dict(fields)
    if "timeouts" in fields:
        fields["timeouts"] = {name: f"{seconds}s" for name, seconds in fields["timeouts"].items()}
    if "max_run_duration" in fields:
        seconds, millis = divmod(round(fields["max_run_duration"] * 1000), 1000)
        fields["max_run_duration"] = {"seconds": seconds} | ({"nanos": millis * 10**6} if millis else {})
    if _needs_json(fields.get("queries", [])):
        query = json.dumps(query_for_nova(fields.pop("queries")))
        fields["additional_properties"] = fields.get("additional_properties", {}) | {"query": query}
    properties: dict[str, Any] = escaped(fields) if kind is SCHEDULER else _camel_cased(escaped(fields))
    if kind is INSTANCE_TEMPLATE:
        return {kind.block: properties | {name: f"{DERIVED}{name}}}" for name in derived}}
    return {kind.block: [properties]} if kind is INSTANCE else properties


def _needs_json(query: list[Any]) -> bool:
    return not all(isinstance(term, str) for term in query)


def _camel_cased(value: Any) -> Any:
    if isinstance(value, list):
        return [_camel_cased(item) for item in value]
    if not isinstance(value, dict):
        return value
    given = {name: item for name, item in value.items() if item is not None}
    return {camel_case(name): item if name in LABEL_FIELDS else _camel_cased(item) for name, item in given.items()}


def _program_warnings(
    fields: dict[ResourceType, dict[str, Any]], rest: dict[str, Any], machine_template: Mapping[str, Any] | None
) -> Iterator[Note]:
    unheld = [path for path, value in rest.items() if value not in _EMPTY]
    unheld += ["the locks"] if machine_template and machine_template["locked"] else []
    if unheld:
        text = f"No resource applies {', '.join(unheld)}. The program keeps that only to be imported again."
        yield Note(f"variables.{OWN_VARIABLE}", text)
    if len(fields) > 1:
        text = "Each applies only its own fields, and Pulumi creates them all. Keep the one for your cloud."
        yield Note(", ".join(kind.name for kind in fields), text)
    if MACHINE in fields:
        yield Note(MACHINE.token, "Add its package first: “pulumi package add terraform-provider iterative/iterative”.")
    if _needs_json(fields.get(INSTANCE, {}).get("queries", [])):
        text = "queries takes flat text only, so the query is in additionalProperties, with any “not” in Nova's form."
        yield Note(INSTANCE.token, text)
