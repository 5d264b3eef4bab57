"""Which GPU labels share a row in the charts by model."""

from collections.abc import Iterable
from typing import NamedTuple

from scheduler_core.model.gpu_names import gpu_name, label_beside, sized_labels


class ModelRow(NamedTuple):
    name: str
    simulated: bool
    labels: tuple[str, ...]


def model_rows(models: Iterable[tuple[str, bool]]) -> list[ModelRow]:
    """From labels, each with whether it is simulated. Cards of unknown memory join their model's only size."""
    listed, rows = list(models), dict[tuple[str, bool], ModelRow]()
    for label, simulated in listed:
        beside = [other for other, its in listed if its == simulated]
        bare = gpu_name(label).family
        if bare in beside and len(sized := sized_labels(bare, beside)) == 1:
            rows[bare, simulated] = ModelRow(bare, simulated, (*sized, bare))
        else:
            rows[label, simulated] = ModelRow(label_beside(label, beside), simulated, (label,))
    return list(rows.values())


def joined_note(rows: Iterable[ModelRow]) -> str:
    return " ".join(f"{it.name} adds cards of unknown memory to {it.labels[0]}." for it in rows if len(it.labels) > 1)
