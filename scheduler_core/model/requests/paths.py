"""A request as a flat map from paths, such as `resources.gpus`, to plain JSON values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from scheduler_core.model.requests.request import (
    Filters,
    Hints,
    MachineOptions,
    Part,
    Request,
    Resources,
    Scheduling,
    Timeouts,
)
from scheduler_core.model.spelling import nearest_name

_PARTS: dict[str, type[Part]] = {
    "resources": Resources,
    "filters": Filters,
    "hints": Hints,
    "scheduling": Scheduling,
    "machine": MachineOptions,
    "machine.timeouts": Timeouts,
}


def _paths_of(part: type[Part], prefix: str) -> Iterator[str]:
    for name in part.model_fields:
        path = prefix + name
        yield from _paths_of(_PARTS[path], f"{path}.") if path in _PARTS else [path]


PATHS = tuple(_paths_of(Request, ""))


def paths_under(path: str) -> list[str]:
    """The fields of a part, or the one field of that path, or nothing if there is no such path."""
    return [known for known in PATHS if f"{known}.".startswith(f"{path}.")]


def flatten(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The fields that a document names, null ones included."""
    values: dict[str, Any] = {}
    for name, value in document.items():
        path = prefix + name
        if path not in _PARTS:
            values[path] = int(value) if isinstance(value, float) and value.is_integer() else value
        elif value is not None:
            values |= flatten(value, f"{path}.")
        elif prefix:
            values |= dict.fromkeys(paths_under(path))
    return values


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for path, value in values.items():
        *parts, name = path.split(".")
        place = document
        for part in parts:
            place = place.setdefault(part, {})
        place[name] = value
    return document


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that names the nearest known word; empty if none is near."""
    return _advice(word, {name.lower(): name for name in known})


def suggest_path(path: str) -> str:
    """As `did_you_mean`, and it also finds a field that was put in the wrong part."""
    part, _, name = path.rpartition(".")
    by_name = {known.rpartition(".")[2]: known for known in (*PATHS, *_PARTS)}
    by_name |= {known.rpartition(".")[2]: known for known in PATHS if known.rpartition(".")[0] == part}
    return _advice(name, by_name)


def _advice(word: str, answers: Mapping[str, str]) -> str:
    nearest = nearest_name(word, answers)
    return f" Did you mean {answers[nearest]}?" if nearest else ""
