"""Judges bodies by Azure's own descriptions: the SDK's models and, if AZURE_COMPUTE_SCHEMA names it, the ARM schema.

That is the file schemas/2024-11-01/Microsoft.Compute.json of Azure/azure-resource-manager-schemas.
"""

import enum
import json
import os
import typing
from datetime import datetime
from functools import cache
from pathlib import Path
from types import UnionType

from azure.mgmt.compute import models as compute
from azure.mgmt.network import models as network
from jsonschema import Draft4Validator

MODELS = {
    "virtualMachines": (compute, "VirtualMachine"),
    "disks": (compute, "Disk"),
    "skus": (compute, "ResourceSku"),
    "usages": (compute, "Usage"),
    "image": (compute, "VirtualMachineImage"),
    "imageVersions": (compute, "VirtualMachineImageResource"),
    "error": (compute, "ApiError"),
    "networkInterfaces": (network, "NetworkInterface"),
    "publicIPAddresses": (network, "PublicIPAddress"),
    "virtualNetworks": (network, "VirtualNetwork"),
    "networkSecurityGroups": (network, "NetworkSecurityGroup"),
}


def model_faults(kind, body, *, request=False):
    """Unknown keys, missing keys, wrong types, values outside an enum and, in a request, read-only keys."""
    module, name = MODELS[kind]
    return list(_faults(module, name, body, kind, request))


def schema_faults(vm):
    path = os.environ.get("AZURE_COMPUTE_SCHEMA")
    return [f"{error.json_path}: {error.message}" for error in _vm_schema(path).iter_errors(vm)] if path else []


def _faults(module, hint, value, path, request):
    hint = getattr(hint, "__forward_arg__", hint)
    if isinstance(hint, str):
        hint = getattr(module, hint.removeprefix("_models."))
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, UnionType):
        # An enum is declared as "text or the enum". The list of sizes is documented as out of date.
        *_, last = (option for option in arguments if option is not type(None))
        yield from _faults(module, str if path.endswith(".vmSize") else last, value, path, request)
    elif origin in (list, dict) and isinstance(value, origin):
        for item in value.values() if origin is dict else value:
            yield from _faults(module, arguments[-1], item, path, request)
    elif hasattr(hint, "as_dict") and not origin and isinstance(value, dict):
        yield from _object_faults(module, hint, value, path, request)
    elif not _is_a(hint, value):
        yield f"{path}: {value!r} is not {hint}"


def _is_a(hint, value):
    if typing.get_origin(hint) is typing.Literal:
        return value in typing.get_args(hint)
    if isinstance(hint, enum.EnumType):
        return value in [member.value for member in hint]
    return type(value) in {float: (int, float), datetime: (str,)}.get(hint, (hint,))


def _object_faults(module, model, body, path, request):
    fields = _fields(model)
    for key, (hint, writable) in fields.items():
        if key in body and request and not writable:
            yield f"{path}.{key}: read-only"
        elif key in body:
            yield from _faults(module, hint, body[key], f"{path}.{key}", request)
        elif type(None) not in typing.get_args(hint) and (writable or not request):
            yield f"{path}.{key}: missing"
    yield from (f"{path}.{key}: unknown" for key in body.keys() - fields.keys())


@cache
def _fields(model):
    model({})  # which fills its table of fields
    hints = {name: hint for base in model.__mro__[::-1] for name, hint in vars(base).get("__annotations__", {}).items()}
    table = model._attr_to_rest_field
    return {field._rest_name: (hints[name], field._visibility != ["read"]) for name, field in table.items()}


@cache
def _vm_schema(path):
    def close(part):
        """Objects take no other keys, and no value may be a template's expression."""
        if "oneOf" in part:
            return close(part["oneOf"][0])
        inner = {key: close(part[key]) for key in ("items", "additionalProperties") if isinstance(part.get(key), dict)}
        if fields := part.get("properties"):
            closed = {name: close(field) for name, field in fields.items()}
            return {"additionalProperties": False} | part | inner | {"properties": closed}
        return part | inner

    document = json.loads(Path(path).read_text())
    definitions = {name: close(part) for name, part in document["definitions"].items()}
    definitions["HardwareProfile"]["properties"]["vmSize"] = {"type": "string"}
    vm = close(document["resourceDefinitions"]["virtualMachines"])
    return Draft4Validator(vm | {"required": ["location", "properties"], "definitions": definitions})
