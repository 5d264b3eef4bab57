"""OpenStack's query language, read into a checked tree. What Nova does only by accident is refused."""

import json
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any, Literal, NamedTuple, TypeAlias

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import AmbiguousNumber, BadNumber, as_number, read_number
from scheduler_core.model.spelling import nearest_name
from scheduler_core.model.text import plain_text

MAX_DEPTH = 16
MAX_TERMS = 500  # operators, variables and values together
LABEL_PREFIX = "$labels."


class VariableInfo(NamedTuple):
    label: str
    unit: str
    kind: Literal["number", "text"]


VARIABLES = {
    "$free_gpus": VariableInfo("Free GPUs", "", "number"),
    "$gpus_total": VariableInfo("GPUs installed", "", "number"),
    "$free_vcpus": VariableInfo("Free CPUs", "", "number"),
    "$vcpus_total": VariableInfo("CPUs installed", "", "number"),
    "$vcpus_used": VariableInfo("CPUs in use", "", "number"),
    "$free_ram_mb": VariableInfo("Free memory", "MiB", "number"),
    "$total_usable_ram_mb": VariableInfo("Memory installed", "MiB", "number"),
    "$free_disk_mb": VariableInfo("Free disk", "MiB", "number"),
    "$disk_mb_used": VariableInfo("Disk in use", "MiB", "number"),
    "$total_usable_disk_gb": VariableInfo("Disk installed", "GiB", "number"),
    "$num_instances": VariableInfo("Workloads on the node", "", "number"),
    "$usd_per_hour": VariableInfo("Price of the whole node", "$/h", "number"),
    "$hypervisor_hostname": VariableInfo("Node name", "", "text"),
    "$host_ip": VariableInfo("Node address", "", "text"),
    "$labels.KEY": VariableInfo("Label", "", "text"),
}
_ALIASES = {"$host": "$hypervisor_hostname", "$nodename": "$hypervisor_hostname"}

COMPARISONS = {"=": "is", ">=": "at least", "<=": "at most", ">": "more than", "<": "less than", "in": "is one of"}
OPERATORS = COMPARISONS | {"and": "all of these hold", "or": "at least one holds", "not": "does not hold"}


@dataclass(frozen=True, slots=True)
class Variable:
    name: str


Operand: TypeAlias = Variable | float | str


@dataclass(frozen=True, slots=True)
class Comparison:
    """The first operand against every later one, or for `in` against any. An unknown value makes it false."""

    operator: str
    operands: tuple[Operand, ...]
    numeric: bool  # then labels are read as numbers, and every literal is one


@dataclass(frozen=True, slots=True)
class Logic:
    operator: str  # "not" has exactly one part
    parts: tuple["Query", ...]


Query: TypeAlias = Comparison | Logic


def parse_query(raw: list[Any]) -> Query | None:
    """The query as a tree, or None for the empty query, which sets no condition."""
    _check_size(raw)
    return _parse(raw, "hints.queries") if raw else None


def count_terms(raw: list[Any]) -> int:
    """Of a query that has been parsed."""
    return len(raw) + sum(count_terms(term) for term in raw if isinstance(term, list))


def _check_size(raw: list[Any]) -> None:
    level, terms = [raw], 0
    for _ in range(MAX_DEPTH):
        terms += sum(map(len, level))
        if terms > MAX_TERMS:
            raise _fault("hints.queries", f"a query may have at most {MAX_TERMS} terms.")
        if not (level := [term for query in level for term in query if isinstance(term, list)]):
            return
    raise _fault("hints.queries", f"a query may be nested at most {MAX_DEPTH} deep.")


def _fault(spot: str, problem: str) -> InvalidInput:
    return InvalidInput(f"{spot}: {problem}", "hints.queries")


def _shown(term: Any) -> str:
    return "an object" if isinstance(term, dict) else json.dumps(term, default=str)[:60]


def _did_you_mean(word: str, known: list[str]) -> str:
    close = nearest_name(word, known)
    return f' Did you mean "{close}"?' if close else ""


def _parse(raw: Any, spot: str) -> Query:
    if not isinstance(raw, list) or not raw:
        raise _fault(spot, f'{_shown(raw)} is not a condition. Write one such as [">=", "$free_ram_mb", 1024].')
    operator, *arguments = raw
    if isinstance(operator, list):
        raise _fault(spot, 'this is a list of queries. Join them into one by putting "and" or "or" first.')
    if not isinstance(operator, str) or operator not in OPERATORS:
        advice = ' Write ["not", ["=", …]].' if operator == "!=" else _did_you_mean(str(operator), list(OPERATORS))
        raise _fault(f"{spot}[0]", f"{_shown(operator)} is not one of the operators {', '.join(OPERATORS)}.{advice}")
    if operator in COMPARISONS:
        return _comparison(operator, arguments, spot)
    if operator == "not" and len(arguments) != 1:
        raise _fault(spot, '"not" takes exactly one condition. Join several with "and" or "or" first.')
    if not arguments:
        raise _fault(spot, f'"{operator}" needs at least one condition.')
    return Logic(operator, tuple(_parse(part, f"{spot}[{at}]") for at, part in enumerate(arguments, 1)))


def _comparison(operator: str, arguments: list[Any], spot: str) -> Comparison:
    if len(arguments) < 2:
        raise _fault(spot, f'"{operator}" needs a variable and at least one value.')
    operands = {f"{spot}[{at}]": _operand(term, f"{spot}[{at}]") for at, term in enumerate(arguments, 1)}
    names = [operand.name for operand in operands.values() if isinstance(operand, Variable)]
    if not names:
        advice = _did_you_mean(f"${arguments[0]}", list(VARIABLES))
        raise _fault(spot, f"nothing here is a variable, whose name starts with $.{advice}")
    kinds = {VARIABLES[name].kind for name in names if not name.startswith(LABEL_PREFIX)}
    if len(kinds) > 1:
        raise _fault(spot, f"{' and '.join(names)} mix numbers with text, so they cannot be compared.")
    numeric = "number" in kinds if kinds else _labels_are_numbers(operator, list(operands.values()))
    typed = tuple(_typed(operand, numeric, names[0], at) for at, operand in operands.items())
    return Comparison(operator, typed, numeric)


def _labels_are_numbers(operator: str, operands: list[Operand]) -> bool:
    """A label is text, but set beside a number, or ordered against one written as text, it is read as a number."""
    texts = [operand for operand in operands if isinstance(operand, str)]
    if any(isinstance(operand, float) for operand in operands):
        return True
    return operator not in ("=", "in") and bool(texts) and all(as_number(text) is not None for text in texts)


def _operand(term: Any, spot: str) -> Operand:
    if isinstance(term, list):
        raise _fault(spot, 'a list cannot be compared. Write values one after another: ["in", "$host", "a", "b"].')
    if isinstance(term, int | float) and not isinstance(term, bool) and abs(term) < 1e18:
        return float(term)
    if not isinstance(term, str) or not term:
        raise _fault(spot, f"{_shown(term)} cannot be compared. Give a variable, a number or some text.")
    if not (text := plain_text(term)).startswith("$"):
        return text
    name = _ALIASES.get(text, text)
    if name in VARIABLES or (name.startswith(LABEL_PREFIX) and name != LABEL_PREFIX):
        return Variable(name)
    raise _fault(spot, f"{_shown(term)} is not a variable.{_did_you_mean(term, [*VARIABLES, *_ALIASES])}")


def _typed(operand: Operand, numeric: bool, variable: str, spot: str) -> Operand:
    if isinstance(operand, float) and not numeric:
        raise _fault(spot, f"{variable} is text, and {operand:g} is a number. Put it in quotes.")
    if isinstance(operand, str) and numeric:
        try:
            return read_number(operand)
        except AmbiguousNumber as error:
            raise _fault(spot, f"{_shown(operand)} {error}.") from None
        except BadNumber:
            unit = VARIABLES[variable].unit if variable in VARIABLES else ""
            wanted = f"a number in {unit}" if unit else "a number"
            raise _fault(spot, f"{variable} needs {wanted}, and {_shown(operand)} is not one.") from None
    if isinstance(operand, str) and variable == "$host_ip":
        with suppress(ValueError):
            return str(ip_address(operand))
    return operand
