"""Judges requests and replies by Google's discovery document, and by the rules that it does not hold."""

import importlib.util
import json
import re
import uuid
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator

SERVED = ("zones", "regions", "machineTypes", "acceleratorTypes", "images", "networks", "firewalls", "instances")
SERVED += ("zoneOperations", "regionOperations", "globalOperations", "nodeTypes", "nodeTemplates", "nodeGroups")
SERVED += ("projects",)


@cache
def document():
    package = Path(importlib.util.find_spec("googleapiclient").origin).parent
    return json.loads((package / "discovery_cache/documents/compute.v1.json").read_text())


def _as_json_schema(part):
    """With references written out, and closed to unknown keys."""
    if "$ref" in part:
        return _named(part["$ref"])
    schema = {key: part[key] for key in ("type", "enum") if key in part and part[key] != "any"}
    if pattern := (r"-?\d+" if part.get("format") in ("int64", "uint64") else part.get("pattern")):
        schema["pattern"] = f"^(?:{pattern})$"
    if "properties" in part:
        schema["properties"] = {name: _as_json_schema(one) for name, one in part["properties"].items()}
        schema["additionalProperties"] = False
    return schema | {key: _as_json_schema(part[key]) for key in ("items", "additionalProperties") if key in part}


@cache
def _named(name):
    return _as_json_schema(document()["schemas"][name])


def schema_faults(name, value):
    return [f"{name}{list(error.path)}: {error.message}" for error in Draft4Validator(_named(name)).iter_errors(value)]


@cache
def _routes():
    methods = (one for name in SERVED for one in document()["resources"][name]["methods"].values())
    return [(re.compile(re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/]+)", one["path"])), one) for one in methods]


def method_for(verb, path):
    """The documented method, and the parameters in the path."""
    for pattern, method in _routes():
        if method["httpMethod"] == verb and (found := pattern.fullmatch(path)):
            return method, found.groupdict()
    raise AssertionError(f"Google documents no {verb} {path}")


def request_faults(method, parameters, body):
    known = document()["parameters"] | method["parameters"]
    faults = [f"{name} is required" for name, one in known.items() if one.get("required") and name not in parameters]
    for name, value in parameters.items():
        if name not in known or not re.fullmatch(known[name].get("pattern", ".*"), value):
            faults.append(f"{method['id']} does not take {name}={value}")
    if "requestId" in parameters and not uuid.UUID(parameters["requestId"]).int:
        faults.append("requestId is zero")
    if "request" in method:
        return faults + schema_faults(method["request"]["$ref"], body)
    return faults + ["it takes no body"] * bool(body)


def instance_faults(body, kind):
    """`kind` is its machine type."""
    given, disk = body.get("scheduling", {}), body["disks"][0]["initializeParams"]
    spot = given.get("provisioningModel") == "SPOT"
    reclaimable = spot or given.get("preemptible")
    migrates = given.get("onHostMaintenance", "TERMINATE" if reclaimable else "MIGRATE") == "MIGRATE"
    limit, action = given.get("maxRunDuration"), given.get("instanceTerminationAction")
    least, cpus = given.get("minNodeCpus"), kind["guestCpus"]
    labels = [*body.get("labels", {}).items(), *disk.get("labels", {}).items()]
    broken = {
        "reclaimable, and restarts": reclaimable and given.get("automaticRestart", True),
        "reclaimable, and migrates": reclaimable and migrates,
        "preemptible and STANDARD": given.get("preemptible") and given.get("provisioningModel") == "STANDARD",
        "SPOT and not preemptible": spot and given.get("preemptible") is False,
        "a GPU that migrates": migrates and (body.get("guestAccelerators") or kind.get("accelerators")),
        "GPUs attached to another series": body.get("guestAccelerators") and not re.match("n1-|custom-", kind["name"]),
        "an action that nothing sets off": action and not (limit or spot),
        "a limit without an action": limit and not (action or spot),
        "a limit on the older preemptible kind": limit and reclaimable and not spot,
        "a limit out of range": limit and not 30 <= int(limit["seconds"]) <= 10_368_000,
        "local SSDs kept at the limit": (limit and action == "STOP" and "bundledLocalSsds" in kind)
        and not given.get("onInstanceStopAction"),
        "minNodeCpus off a node, or out of range": least is not None
        and (not given.get("nodeAffinities") or least % 2 or not max(2, cpus / 2) <= least <= cpus),
        "reclaimable on a node": reclaimable and given.get("nodeAffinities"),
        "a label": not all(re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", "=".join(one)) for one in labels),
        "a long metadata value": any(len(one["value"].encode()) > 2**18 for one in body["metadata"]["items"]),
        "a small disk": int(disk["diskSizeGb"]) < 10,
        "the wrong disk type": kind["name"].startswith(("n4-", "c4a-")) != ("hyperdisk" in disk["diskType"]),
    }
    return [rule for rule, is_broken in broken.items() if is_broken]
