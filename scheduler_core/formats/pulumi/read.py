"""A pasted program, property map or JSON of our own, as a request or a node template."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scheduler_core.formats.near_misses import TERRAFORM
from scheduler_core.formats.pulumi.differences import differences
from scheduler_core.formats.pulumi.expressions import Declarations, Unresolved, as_text, map_at
from scheduler_core.formats.pulumi.properties import PropertyReader
from scheduler_core.formats.pulumi.resources import KINDS, NODE_TEMPLATE, OWN_VARIABLE, Note, ResourceType, field_named
from scheduler_core.formats.pulumi.text import load, shown
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import as_number
from scheduler_core.model.requests.layers import without_synonyms
from scheduler_core.model.requests.paths import nest, paths_under
from scheduler_core.model.requests.request import Request, Scheduling

MAX_NOTES = 100
MAX_CHOICES = 100
_TEMPLATE_FIELDS = ("name", "description", "locked")
_WHAT_IS_READ = f"Nodeyard reads {', '.join(kind.token for kind in KINDS)} and its own JSON."
_KEY = re.compile(r"[\w .:/$-]*")  # YAML takes a line of code with a colon in it for a key too
_PULUMI_CODE = re.compile(r"""["']@pulumi/|\b(?:import|from) pulumi|github\.com/pulumi/|\busing Pulumi""")


class Ambiguous(InvalidInput):
    """The text can be read in several ways. Each of `choices` picks one."""

    def __init__(self, message: str, choices: Sequence[str]) -> None:
        super().__init__(message, "choice")
        self.choices = list(choices)[:MAX_CHOICES]


@dataclass
class Imported:
    """Either `request` or `node_template` is set."""

    request: dict[str, Any] | None = None
    machine_template: dict[str, Any] | None = None  # the name, description and locks that go with the request
    node_template: dict[str, Any] | None = None
    left_out: list[Note] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)  # other ways to read the text


def read(text: str, choice: str = "") -> Imported:
    """`choice` is a resource's name in a program, or a type for a bare map."""
    try:
        document = load(text)
    except InvalidInput:
        _refuse_other_language(text)
        raise
    if not isinstance(document, dict) or not all(map(_KEY.fullmatch, document)) or "resource" in document:
        _refuse_other_language(text)
    if not isinstance(document, dict):
        raise InvalidInput(f"This {'is empty' if document is None else 'is not a map of names'}. {_WHAT_IS_READ}")
    if program := _as_program(document):
        imported = _read_program(program, choice)
    elif _is_our_request(document) or "request" in document:
        imported = _read_own(document)
    else:
        imported = _read_bare(map_at(document, "properties") if document.keys() == {"properties"} else document, choice)
    if (more := len(imported.left_out) - MAX_NOTES) > 0:
        imported.left_out[MAX_NOTES:] = [Note("The rest", f"{more:,} more are left out too.")]
    return imported


def _refuse_other_language(text: str) -> None:
    """Asked only of text that is no program, since a program's start-up script may hold any language."""
    if TERRAFORM.search(text):
        raise InvalidInput(
            "This is Terraform. Convert it with pulumi convert --from terraform --language yaml, "
            "or write the resource's arguments as name: value, one on each line."
        )
    if _PULUMI_CODE.search(text):
        raise InvalidInput(
            "This is a Pulumi program in a programming language, and only YAML is read. "
            "Write the resource's inputs as name: value, one on each line."
        )


def _is_resource(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str) and ":" in value["type"]


def _as_program(document: dict[str, Any]) -> dict[str, Any] | None:
    """People also paste one resource, or the entries under `resources`."""
    if _is_resource(document):
        return {"resources": {"resource": document}}
    if (
        "runtime" in document
        or "variables" in document
        or any(map(_is_resource, map_at(document, "resources").values()))
    ):
        return document
    return {"resources": document} if document and all(map(_is_resource, document.values())) else None


def _is_our_request(document: dict[str, Any]) -> bool:
    if document.keys() == {"scheduling"}:  # also a property of an instance template
        return map_at(document, "scheduling").keys() <= Scheduling.model_fields.keys()
    return not document or any(field_named(key, Request.model_fields.keys() - {"scheduling"}) for key in document)


def _read_own(document: dict[str, Any]) -> Imported:
    reader = PropertyReader(Declarations(None))
    if "request" not in document:
        return Imported(_request(_own_values(reader, document, "")), left_out=reader.left_out)
    given = {name: raw for name, _, raw in reader.entries(document, ["request", *_TEMPLATE_FIELDS], "")}
    values = _own_values(reader, given["request"], "request")
    return Imported(_request(values), _machine_template(given), left_out=reader.left_out)


def _own_values(reader: PropertyReader, request: Any, place: str) -> dict[str, Any]:
    """Here a null counts: it clears a template's value."""
    values: dict[str, Any] = {}
    for part, at, given in reader.entries(request, list(Request.model_fields), place):
        if paths_under(part) == [part]:
            values |= reader.checked(part, part, given, at)
        elif given is None:
            values |= dict.fromkeys(paths_under(part))
        else:
            fields = [path.split(".")[1] for path in paths_under(part)]
            for name, field_at, value in reader.entries(given, fields, at):
                values |= reader.checked(part, name, value, field_at)
    return values


def _request(values: dict[str, Any]) -> dict[str, Any]:
    return nest(canonical(values))


def canonical(values: dict[str, Any]) -> dict[str, Any]:
    """With one spelling of each field, without secrets, and with nulls only where they clear a template's."""
    kept = {
        path: value
        for path, value in without_synonyms(values).items()
        if path not in ("machine.ssh_private", "machine.env")
    }
    return {path: value for path, value in kept.items() if value is not None or values.get("template")}


def _machine_template(given: Mapping[str, Any]) -> dict[str, Any]:
    name, description, locked = (as_text(given.get(key)) or "" for key in _TEMPLATE_FIELDS)
    locked = locked if isinstance(locked, list) else [locked] if locked else []
    if not all(isinstance(text, str) for text in (name, description, *locked)):
        raise InvalidInput("A template's name and description must be text, and locked a list of fields.")
    if unknown := [lock for lock in locked if not paths_under(lock)]:
        raise InvalidInput(f"locked names {shown(unknown[0])}, which is not a field that can be locked.")
    return {"name": name, "description": description, "locked": locked}


def _read_bare(document: dict[str, Any], choice: str) -> Imported:
    known = {kind: {key for key in document if field_named(key, [*kind.fields, kind.block or "."])} for kind in KINDS}
    kinds = [kind for kind in KINDS if kind.block and any(field_named(key, [kind.block]) for key in document)]
    is_wrapped = bool(kinds)
    kinds = kinds or [kind for kind, keys in known.items() if keys and not any(keys < rest for rest in known.values())]
    if not kinds:
        raise InvalidInput(f"None of these properties is known. {_WHAT_IS_READ}")
    choices = [kind.token for kind in kinds]
    if len(kinds) > 1 and choice not in choices:
        raise Ambiguous(f"These properties could be those of {' or '.join(choices)}. Choose one.", choices)
    kind = kinds[choices.index(choice) if choice in choices else 0]
    # Only our own JSON spells out every field of a node template.
    is_ours = document.keys() >= set(NODE_TEMPLATE.fields)
    reader = PropertyReader(Declarations(None if is_ours else {}))
    values = reader.resource(kind, {kind.block: document} if kind.block and not is_wrapped else document, "")
    imported = _imported(reader, {kind: values}, is_ours=is_ours)
    if not is_ours and "$$" in json.dumps(document):
        imported.warnings.append(Note("$$", "As in Pulumi YAML, $$ is read as one $. For two, write $$$$."))
    imported.choices = choices if len(choices) > 1 else []
    return imported


def _read_program(program: dict[str, Any], choice: str) -> Imported:
    reader, resources = PropertyReader(Declarations(program)), map_at(program, "resources")
    tokens = {name: value["type"] if _is_resource(value) else "" for name, value in resources.items()}
    kinds = {name: kind for name, token in tokens.items() for kind in KINDS if kind.has_token(token[:200])}
    is_ours = OWN_VARIABLE in reader.scope.variables
    if not kinds and not is_ours:
        raise InvalidInput(f"This program has no resource that can be read. {_WHAT_IS_READ}")
    chosen = _chosen(kinds, choice)
    found = {}
    for name, resource in resources.items():
        if name not in chosen:
            why = "Another was chosen." if name in kinds else f"Nodeyard does not read the type {shown(tokens[name])}."
            reader.leave_out(shown(name), why if tokens[name] else "It has no type, such as iterative:Machine.")
            continue
        for key in resource.keys() - {"type", "properties"}:
            reader.leave_out(f"{shown(name)}.{shown(key)}", "Only a resource's properties are read.")
        found[kinds[name]] = reader.resource(kinds[name], resource.get("properties"), shown(name))
    imported = _imported(reader, found, is_ours=is_ours)
    if len(found) > 1 and not is_ours:
        imported.warnings.insert(0, Note(", ".join(map(shown, chosen)), "These are joined into one request."))
    imported.choices = list(kinds)[:MAX_CHOICES] if len(kinds) > 1 and not is_ours else []
    return imported


def _chosen(kinds: dict[str, ResourceType], choice: str) -> list[str]:
    if choice in kinds:
        return [choice]
    can_join = len(set(kinds.values())) == len(kinds) and NODE_TEMPLATE not in kinds.values()
    if choice or (len(kinds) > 1 and not can_join):
        problem = f"has no resource named {shown(choice)}" if choice else "describes more than one request or template"
        raise Ambiguous(f"This program {problem}. Choose one of its resources.", list(kinds))
    return list(kinds)


def _imported(reader: PropertyReader, found: dict[ResourceType, dict[str, Any]], *, is_ours: bool) -> Imported:
    """What we wrote ourselves already means what it did here, so it gets no warnings."""
    imported = Imported(left_out=reader.left_out)
    for kind, values in () if is_ours else found.items():
        imported.warnings += differences(kind, nest(values).get(kind.part, {}) if kind.part else values)
    if NODE_TEMPLATE in found:
        imported.node_template = found[NODE_TEMPLATE]
        flexibility = imported.node_template.get("node_type_flexibility") or {}
        if not is_ours and as_number(flexibility.get("memory") or "") is not None:
            flexibility["memory"] += "MB"
        return imported
    kept, imported.machine_template = _own_variable(reader)
    for values in found.values():
        for path in values.keys() & kept.keys():
            reader.leave_out(f"variables.{OWN_VARIABLE}.request.{path}", "A resource's property takes its place.")
        kept |= values
    imported.request = _request(kept)
    return imported


def _own_variable(reader: PropertyReader) -> tuple[dict[str, Any], dict[str, Any] | None]:
    place, literal = f"variables.{OWN_VARIABLE}", PropertyReader(Declarations(None), reader.left_out)
    try:
        variable = reader.scope.value(reader.scope.variables.get(OWN_VARIABLE))
    except Unresolved as reason:
        reader.leave_out(place, reason)
        return {}, None
    names = ["request", "requestJson", "machineTemplate", "derived"]
    own = {name: value for name, _, value in literal.entries(variable, names, place)}
    values = _own_values(literal, own.get("request"), f"{place}.request")
    values |= _own_values(literal, load(str(own.get("requestJson") or "")), f"{place}.requestJson")
    return values, _machine_template(map_at(own, "machineTemplate")) if "machineTemplate" in own else None
