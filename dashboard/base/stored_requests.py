"""Finds the stored requests that name a template, size, region or source, from the apps below their own."""

from collections.abc import Collection, Iterator
from typing import Any

from django.db.models import Model

_HOLDERS: list[tuple[type[Model], str, Collection[str] | None]] = []


def holds_requests(model: type[Model], field: str, *, only: Collection[str] | None = None) -> None:
    """`only` has the paths whose names it still looks up, if it has copied in what the others mean."""
    _HOLDERS.append((model, field, only))


def _holders(path: str) -> list[tuple[type[Model], str]]:
    return [(model, field) for model, field, only in _HOLDERS if only is None or path in only]


def _lookup(field: str, path: str) -> str:
    return "__".join([field, *path.split(".")])


def _naming(path: str, name: str) -> Iterator[tuple[Model, str, dict[str, Any]]]:
    """Each row, its field, and the part of its request that has the name."""
    *parents, key = path.split(".")
    for model, field in _holders(path):
        for row in model._default_manager.filter(**{f"{_lookup(field, path)}__icontains": name}):
            part = getattr(row, field)
            for parent in parents:
                part = part[parent]
            values = part[key] if isinstance(part[key], list) else [part[key]]
            if name.lower() in (str(value).strip().lower() for value in values):
                yield row, field, part


def pairs_of(path: str, other_path: str) -> set[tuple[str, str]]:
    """The values that stored requests give two fields, where they give the first."""
    found = set()
    for model, field in _holders(path):
        pairs = model._default_manager.order_by().values_list(_lookup(field, path), _lookup(field, other_path))
        found |= {(str(first), str(second or "")) for first, second in pairs.distinct() if first}
    return found


def templates_naming(path: str, name: str) -> list[str]:
    """Such as "the machine template big". Having no owner, they are everyone's to see by name."""
    return [f"the {row._meta.verbose_name} {row}" for row, _, _ in _naming(path, name) if not hasattr(row, "owner_id")]


def who_names(path: str, name: str) -> list[str]:
    """The templates, and then such as "2 saved queries"."""
    owned: dict[str, set[Any]] = {}
    for row, _, _ in _naming(path, name):
        if hasattr(row, "owner_id"):
            owned.setdefault(str(row._meta.verbose_name), set()).add(row.pk)
    counts = [f"{len(ids):,} {noun if len(ids) == 1 else _plural(noun)}" for noun, ids in owned.items()]
    return [*templates_naming(path, name), *counts]


def _plural(noun: str) -> str:
    if noun.endswith("y"):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith("ch") else f"{noun}s"


def follow_rename(path: str, old: str, new: str) -> None:
    """For a field that holds one name."""
    for row, field, part in list(_naming(path, old)) if old != new else ():
        part[path.rpartition(".")[2]] = new
        stored = row._meta.get_field(field).pre_save(row, add=False)  # type: ignore[union-attr]  # which may encrypt
        type(row)._default_manager.filter(pk=row.pk).update(**{field: stored})
