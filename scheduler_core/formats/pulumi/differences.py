"""Where a real provider and Nodeyard do different things with the same fields. Each sentence holds both ways."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from scheduler_core.formats.pulumi import resources
from scheduler_core.formats.pulumi.iterative import machine_differences
from scheduler_core.formats.pulumi.resources import Fields, Note, ResourceType
from scheduler_core.model.countries import country_name
from scheduler_core.model.requests.query import Comparison, Logic, Query, Variable, parse_query

_NETWORK_FLAGS = ("ipv4", "ipv6", "domain", "ygg", "wireguard")
_NOVA_FILTERS = {
    "queries": "JsonFilter",
    "same_hosts": "SameHostFilter",
    "different_hosts": "DifferentHostFilter",
    "build_near_host_ip": "SimpleCIDRAffinityFilter",
}
_OUR_VARIABLES = ("$free_gpus", "$gpus_total", "$free_vcpus", "$usd_per_hour", "$labels.")


def differences(kind: ResourceType, fields: Fields) -> list[Note]:
    return [Note(kind.token, text) for text in _BY_KIND[kind](fields)]


def _scheduler(fields: Fields) -> Iterator[str]:
    yield "The provider lists at most 50 Grid nodes and needs a funded wallet. Nodeyard filters every source's nodes."
    if fields.get("gpu_available") and not fields.get("rented"):
        yield "The provider ignores gpu_available unless rented is true. Nodeyard applies it by itself."
    if fields.get("rented") and not fields.get("gpu_available"):
        yield "Given rented without gpu_available, the provider keeps only nodes with a busy GPU. Nodeyard keeps all."
    if fields.get("sru") or fields.get("hru"):
        yield "On create, the provider checks sru against hard disks and hru against SSDs. Nodeyard does not swap them."
    if (name := country_name(country := fields.get("country") or "")).casefold() != country.casefold():
        yield f"The Grid matches only a country's English name, such as {name}. Nodeyard also takes {country}."
    if not any(fields.get(flag) for flag in _NETWORK_FLAGS):
        yield "With no network flag, such as ygg, the provider finds light nodes only. Nodeyard finds classic ones too."


def _instance(fields: Fields) -> Iterator[str]:
    if filters := [name for hint, name in _NOVA_FILTERS.items() if fields.get(hint)]:
        yield f"A stock Nova ignores these hints until its operator enables {', '.join(filters)}. Nodeyard obeys them."
    if fields.get("target_cell"):
        yield "No current Nova reads targetCell. Nodeyard requires the node's cell to be this."
    if fields.get("additional_properties"):
        yield "No built-in filter of Nova reads additionalProperties. Outside OpenStack, Nodeyard reads them as labels."
    if any(fields.get(name) for name in ("group", "same_hosts", "different_hosts")):
        yield "Nova knows groups and servers by its own ids, and Nodeyard by the ids on its pages. Check each id."
    if "/" not in (fields.get("build_near_host_ip") or "/"):
        yield "The provider refuses buildNearHostIp without a prefix length. Nodeyard takes /24."
    if query := parse_query(fields.get("queries") or []):
        yield from dict.fromkeys([*_query(query), *_numbers_as_text(query, fields["queries"])])


def _query(query: Query) -> Iterator[str]:
    if isinstance(query, Logic):
        if query.operator == "not":
            yield 'Nova\'s "not" works only outermost, and Nodeyard\'s anywhere. Nova needs ["=", CONDITION, false].'
        for part in query.parts:
            yield from _query(part)
        return
    for name in (operand.name for operand in query.operands if isinstance(operand, Variable)):
        if name.startswith(_OUR_VARIABLES):
            yield f"Only Nodeyard has {name[:60]}. Nova drops it from the query, which changes the result."
        elif name == "$host_ip":
            yield "In Nova, $host_ip never equals text. Nodeyard compares the addresses."


def _numbers_as_text(query: Query, raw: list[Any]) -> Iterator[str]:
    if not isinstance(query, Comparison):
        for part, written in zip(query.parts, raw[1:], strict=True):
            yield from _numbers_as_text(part, written)
    elif query.numeric and any(isinstance(term, str) and not term.startswith("$") for term in raw[1:]):
        yield "Nova fails on a number written as text, or never matches it. Nodeyard reads it as a number."


def _instance_template(fields: Fields) -> Iterator[str]:
    is_spot = fields.get("provisioning_model") == "SPOT" or fields.get("preemptible")
    if fields.get("node_affinities"):
        yield "On Compute Engine, any node affinity means a sole-tenant node. Nodeyard matches any node's labels."
        if is_spot:
            yield "Compute Engine refuses spot on sole-tenant nodes. Nodeyard refuses it only on Google Cloud."


def _node_template(fields: Fields) -> Iterator[str]:
    if fields.get("node_type_flexibility"):
        yield "Google advises against nodeTypeFlexibility, and counts its memory in MB. Nodeyard's plain number is GiB."
    elif not re.fullmatch(r"[a-z0-9-]+-node-\d+-\d+(-lssd)?", fields.get("node_type", "")):
        yield "Compute Engine takes only its own node types, such as n2-node-80-640. Nodeyard also takes an admin's."


_BY_KIND: dict[ResourceType, Callable[[Fields], Iterator[str]]] = {
    resources.SCHEDULER: _scheduler,
    resources.MACHINE: machine_differences,
    resources.INSTANCE: _instance,
    resources.INSTANCE_TEMPLATE: _instance_template,
    resources.NODE_TEMPLATE: _node_template,
}
