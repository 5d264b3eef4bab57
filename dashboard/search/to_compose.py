"""The Nodes page's filter as a link to the composer, and what of it no request can say."""

from dataclasses import dataclass, field
from math import ceil
from typing import Any

from dashboard.catalog.typed_text import show_map, show_models
from dashboard.fleet.cache import current_fleet
from dashboard.search.forms import FACETS, RANGES, WITH_UNKNOWN, NodesForm, query_string, range_words, ticks_words
from scheduler_core.model.gpu_names import gpu_name, model_matches
from scheduler_core.model.node import Gpu
from scheduler_core.model.text import folded
from scheduler_core.placement.fleet.categorical import Categorical
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.rules.conditions import OneOf
from scheduler_core.reports.node_filter import NO_GPU, UNKNOWN_PLACE
from scheduler_core.reports.search_terms import Address, Clause, Country, Gpus, Room, Term, Text

FROM_NODES = "from_nodes"  # in the composer's address: the filter, when a part of it was left behind
_ROOM_FIELDS = {"cpus": "cpus", "memory": "memory_gib", "disk": "disk_gib"}
_PLACE_FIELDS = {"region": "region", "city": "city", "cell": "target_cell"}
_CARD_FIELDS = {"gpu_models", "gpu_memory_gib", "gpu_vendor_name", "gpu_device_name"}
_LABELS = "kubernetes_node_selector"

Fields = dict[str, Any]  # by the composer's names


@dataclass
class Carried:
    fields: Fields = field(default_factory=dict)
    left_behind: list[str] = field(default_factory=list)  # in the words of the page's chips

    def take(self, words: str, fields: Fields | None) -> None:
        """All of the fields, unless there are none or one of them cannot stand beside what is already taken."""
        joined = {name: _both(name, self.fields.get(name), value) for name, value in (fields or {}).items()}
        if joined and all(joined.values()):
            self.fields |= joined
        else:
            self.left_behind.append(words)


def _both(name: str, first: Any, second: Any) -> Any:
    """One value that asks for both, if there is one."""
    if first is None or first == second:
        return second
    if isinstance(second, float):
        return max(first, second)
    if name == _LABELS:
        return None if first.keys() & second.keys() else first | second
    if name == "gpu_models":
        return [it for it in first if any(model_matches(other, Gpu(it)) for other in second)] or [
            it for it in second if any(model_matches(other, Gpu(it)) for other in first)
        ]
    return [it for it in first if it in second] if name == "sources" else None


def carry(form: NodesForm) -> Carried:
    carried = Carried()
    for name in FACETS:
        if (values := form.chosen.get(name)) and values != ["free_gpu"]:  # which a number of GPUs says
            carried.take(ticks_words(name, values), _of_ticks(name, values))
    if NO_GPU in form.chosen.get("gpu", ()) and "gpu_models" in carried.fields:
        carried.left_behind.append(ticks_words("gpu", [NO_GPU]))
    for name, (least, most) in form.bounds().items():
        if least:
            into = RANGES[name].compose_field
            carried.take(range_words(name, least, None), {into: float(least)} if into else None)
        if most is not None:
            carried.take(range_words(name, None, most), {"max_usd_per_hour": most} if name == "usd_per_hour" else None)
    if clauses := form.node_filter().clauses:
        with current_fleet() as fleet:
            _take_search(carried, fleet, clauses)
    models = carried.fields.get("gpu_models", ())
    if WITH_UNKNOWN in form.chosen and (
        "gpu_memory_gib" in carried.fields or any(gpu_name(it).memory_gib for it in models)
    ):
        carried.left_behind.append("GPUs of unknown memory")
    return carried


def compose_query(form: NodesForm) -> str:
    carried = carry(form)
    fields = dict(carried.fields)
    if gpus := fields.get("gpus"):
        fields["gpus"] = gpus if gpus < 1 else ceil(gpus)
    elif fields.keys() & _CARD_FIELDS or form.chosen.get("availability") == ["free_gpu"]:
        fields["gpus"] = 1
    for name, show in (("gpu_models", show_models), (_LABELS, show_map)):
        if name in fields:
            fields[name] = show(fields[name])
    return query_string(fields | {FROM_NODES: form.query().removeprefix("?") if carried.left_behind else None})


def _of_ticks(name: str, values: list[str]) -> Fields | None:
    if name == "availability":
        return None
    if name == "gpu":
        return {"gpu_models": [label for label in values if label != NO_GPU]}
    if name == "source":
        return {"sources": values}
    return {name: values[0]} if len(values) == 1 and values[0] != UNKNOWN_PLACE else None


def _take_search(carried: Carried, fleet: Fleet, clauses: tuple[Clause, ...]) -> None:
    found = {clause: _of_clause(fleet, clause) for clause in clauses}
    rest = " ".join(clause.typed for clause, fields in found.items() if not fields)
    together = _of_text(fleet, rest) if " " in rest else None  # such as New York
    for clause, fields in found.items():
        carried.take(str(clause), fields or together)


def _of_clause(fleet: Fleet, clause: Clause) -> Fields | None:
    first, *others = clause.terms
    if not others:
        return _of_term(fleet, first)
    if clause.models and not any(it.count for it in clause.gpus):
        return {"gpu_models": clause.models}
    sources = [(_of_term(fleet, term) or {}).get("sources") for term in clause.terms]
    return {"sources": [names[0] for names in sources if names]} if all(sources) else None


def _of_term(fleet: Fleet, term: Term) -> Fields | None:
    match term:
        case Gpus():
            asked = {"gpus": term.count, "gpu_models": term.family and [term.model], "gpu_memory_gib": term.least_gib}
            return {name: value for name, value in asked.items() if value}
        case Room():
            return {_ROOM_FIELDS[term.part]: term.amount}
        case Address():
            return {"build_near_host_ip": str(term.subnet)}
        case Country():  # with no node there, the search can only have found the word
            is_there = OneOf("country", [term.name]).mask(FleetView(fleet)).any()
            return {"country": term.name} if is_there else _of_text(fleet, term.typed)
        case Text():
            return _of_text(fleet, term.typed.strip('"'))


def _of_text(fleet: Fleet, typed: str) -> Fields | None:
    """A request names things whole, so the word must be all of a name."""
    word = folded(typed)
    if sources := [name for name in fleet.sources if folded(name) == word]:
        return {"sources": sources}
    for column, name in _PLACE_FIELDS.items():
        if place := _spelling(fleet.categorical[column], word):
            return {name: place}
    key, _, value = word.partition("=")
    for known in (it for it in fleet.label_keys if value and folded(it) == key):
        if spelt := _spelling(fleet.label(known), value):
            return {_LABELS: {known: spelt}}
    rows = OneOf("name", {typed, typed.lower(), typed.upper()}).mask(FleetView(fleet)).nonzero()[0]
    if len(rows) == 1:
        return {"node": fleet.ids(rows)[0]}
    gpus = [kind.gpu for kind in fleet.card_groups.kinds.values]
    if word in {folded(gpu_name(gpu.model).vendor) for gpu in gpus}:
        return {"gpu_vendor_name": typed}
    return {"gpu_device_name": typed} if len(word) > 2 and any(word in folded(gpu.model) for gpu in gpus) else None


def _spelling(column: Categorical, word: str) -> str | None:
    values = (column.pool.values[code] for code in column.pool.containing(word, whole=True).nonzero()[0].tolist())
    return next((value for value in values if folded(value) == word), None)
