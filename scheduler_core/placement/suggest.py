"""When a request does not fit: the smallest changes to it with which all its machines would."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from math import ceil, floor, isnan
from typing import Any, NamedTuple

import numpy as np

from scheduler_core.model.gpu_names import gpu_label, gpu_memory_gib, gpu_name
from scheduler_core.model.node import Gpu
from scheduler_core.model.requests.request import Request
from scheduler_core.placement.decision import Decision
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Ints, Mask, figure
from scheduler_core.placement.rules.cards import CardFilter
from scheduler_core.placement.rules.requirement import Amount, Requirement
from scheduler_core.placement.rules.resources import SHARING_PATH
from scheduler_core.placement.rules.scope import Scope

MOST_SUGGESTIONS = 6
_MOST_CHECKS = 24
_MOST_SHRUNK = 4  # candidates, each of which takes a few dozen checks
_MOST_MODELS = 2
# How large each sort of change is. Lowering a number costs the part given up, from 0 to 1.
_ANOTHER_MODEL, _DROPPING, _NO_GPU = 0.2, 1.0, 3.0


@dataclass(frozen=True, slots=True)
class Suggestion:
    text: str
    changes: dict[str, Any]  # by path, a new value or None to clear the field
    count: int


class _Change(NamedTuple):
    size: float
    text: str
    changes: dict[str, Any]
    rows: Ints  # the nodes that it serves


_Check = Callable[[dict[str, Any]], int]


def suggest(fleet: Fleet, request: Request, scope: Scope, check: _Check, machines: int = 1) -> list[Suggestion]:
    """Best first. `check` applies changes to the whole request, and gives the true count of nodes.

    That is 0 if the changes are refused, or if not all the machines would fit.
    """
    found: list[Suggestion] = []
    decision, shrinks_left = Decision(fleet, request, scope), _MOST_SHRUNK if machines > 1 else 0
    as_it_is: list[list[_Change]] = [[]] if machines > 1 and len(decision.rows) else []
    for candidate in islice(chain(as_it_is, _candidates(decision, found)), _MOST_CHECKS):
        if _is_known(candidate, found, machines):
            continue
        options = [(candidate, count)] if candidate and (count := check(_merged(candidate))) else []
        if not options and shrinks_left:
            options, shrinks_left = _shrunk(decision, candidate, check), shrinks_left - 1
        for changes, count in options:
            if not _is_known(changes, found, machines):
                found.append(Suggestion(_text_of(changes), _merged(changes), count))
        if len(found) >= MOST_SUGGESTIONS:
            break
    return found[:MOST_SUGGESTIONS]


def _merged(changes: list[_Change]) -> dict[str, Any]:
    return {path: value for change in changes for path, value in change.changes.items()}


def _text_of(changes: list[_Change]) -> str:
    first, *others = (change.text for change in changes)
    *leading, last = first, *(other[0].lower() + other[1:] for other in others)
    return ", and ".join(filter(None, [", ".join(leading), last]))


def _is_known(changes: list[_Change], found: list[Suggestion], machines: int) -> bool:
    """For several machines, a figure is offered once: the largest at which they all fit."""

    def gist(merged: dict[str, Any]) -> dict[str, Any]:
        return {path: ... if machines > 1 and isinstance(it, int | float) else it for path, it in merged.items()}

    return any(gist(known.changes) == gist(_merged(changes)) for known in found)


def _shrunk(decision: Decision, candidate: list[_Change], check: _Check) -> list[tuple[list[_Change], int]]:
    """A candidate that suits one machine, with less of one resource so that all fit, or else with less of each."""
    amounts = {
        it.path: it.amount
        for it in decision.requirements
        if it.amount
        and it.amount.wanted > 1
        and it.about == "capacity"
        and not it.fixed
        and it.path.startswith("resources.")
    }

    def largest(paths: list[str]) -> list[tuple[list[_Change], int]]:
        """The first goes down in whole steps, and the others in proportion."""
        kept = [change for change in candidate if change.changes.keys().isdisjoint(paths)]
        whole = amounts[paths[0]].wanted

        def at(step: int) -> list[_Change]:
            less = {path: max(round(amounts[path].wanted * step / whole, 6), 1) for path in paths}
            return kept + [_another_amount(path, amounts[path], value, decision.rows) for path, value in less.items()]

        if not check(_merged(at(1))):
            return []
        best = at(1 + bisect_left(range(2, ceil(whole)), True, key=lambda step: not check(_merged(at(step)))))
        return [(best, check(_merged(best)))]

    singly = [option for path in amounts for option in largest([path])]
    return singly or (largest(list(amounts)) if len(amounts) > 1 else [])


def _candidates(decision: Decision, found: list[Suggestion]) -> Iterator[list[_Change]]:
    """Nodes that fail the same requirements call for the same changes. More are tried only while fewer find none."""
    failing, possible = _failures(decision)
    signatures = np.zeros(len(decision.fleet), np.int64)
    for bit, (_, fails) in enumerate(failing):
        signatures |= fails.astype(np.int64) << bit
    signatures *= possible
    by_size: dict[int, list[int]] = {}
    for signature in np.unique(signatures).tolist():
        by_size.setdefault(signature.bit_count(), []).append(signature)
    for size in sorted(by_size.keys() - {0}):
        options = []
        for signature in by_size[size][:_MOST_CHECKS]:
            unmet = [requirement for bit, (requirement, _) in enumerate(failing) if signature >> bit & 1]
            options += _remedies(decision, unmet, np.flatnonzero(signatures == signature))
        options.sort(key=lambda changes: sum(change.size for change in changes))
        yield from options
        if found:
            return
    if decision.footprint.cards.count and not len(decision.rows):
        on_cards = [requirement.path for requirement in decision.requirements if requirement.alone]
        yield [_Change(_NO_GPU, "Do without a GPU", dict.fromkeys(on_cards), decision.rows)]


def _failures(decision: Decision) -> tuple[list[tuple[Requirement, Mask]], Mask]:
    """Who fails each requirement that can be changed, taken by itself, and who passes all that cannot."""
    failing, possible = [], np.ones(len(decision.fleet), bool)
    cards_pass = possible.copy()
    for requirement, mask in zip(decision.requirements, decision.masks, strict=True):
        if requirement.fixed:
            possible &= mask
        elif requirement.alone:
            # On a node with unlike cards, conditions that each hold for some card may hold for none together.
            fails = ~decision.read(requirement, requirement.alone.mask) | (cards_pass & ~mask)
            cards_pass &= ~fails
            failing.append((requirement, fails))
        else:
            failing.append((requirement, ~mask))
    return failing, possible


def _remedies(decision: Decision, unmet: list[Requirement], rows: Ints) -> list[list[_Change]]:
    """Ways to lift all these requirements for some of these nodes."""
    if not unmet:
        return [[]]
    return [
        [change, *rest]
        for change in _changes(decision, unmet[0], rows)
        for rest in _remedies(decision, unmet[1:], change.rows)
    ]


def _changes(decision: Decision, requirement: Requirement, rows: Ints) -> list[_Change]:
    path = requirement.path
    if path == "resources.gpu_models":
        return _other_models(decision, rows)
    if path == "resources.gpu_memory_gib" and (smaller := _less_gpu_memory(decision, rows)):
        return smaller
    if path == SHARING_PATH:
        return [_Change(_ANOTHER_MODEL, "Take a whole GPU", {"resources.gpus": 1}, rows)]
    if amount := requirement.amount:
        offered = decision.read(requirement, amount.offered, rows)
        if path == "resources.gpus":  # where no card is of the wanted kind, another change has widened the kind
            cards = decision.footprint.cards
            of_any_kind = decision.read(requirement, cards.of_any_kind().most, rows)
            offered = np.where(decision.read(requirement, cards.filter.mask, rows), offered, of_any_kind)
        best = float((np.fmin if amount.ceiling else np.fmax).reduce(offered))
        if best > 0:
            return [_another_amount(path, amount, best, rows[offered == best])]
        if not isnan(best):
            return []
    return [_Change(_DROPPING, requirement.remedy or f"Drop “{requirement.label}”", {path: None}, rows)]


def _another_amount(path: str, amount: Amount, best: float, rows: Ints) -> _Change:
    if amount.ceiling:
        value = ceil(round(best * 100, 6)) / 100
        text = f"Allow up to {amount.text(value)}"
    else:
        value = floor(best) if best >= 1 else floor(round(best * 1000, 6)) / 1000
        text = f"{amount.text(value)}{amount.of} instead of {figure(amount.wanted)}"
    return _Change(abs(value - amount.wanted) / max(value, amount.wanted), text, {path: value}, rows)


def _kinds_on(decision: Decision, rows: Ints) -> list[Gpu]:
    """The cards of these nodes, those with the most capacity first."""
    card_groups = decision.fleet.card_groups
    nodes = np.bincount(FleetView(decision.fleet, rows).codes("card_set"), minlength=card_groups.size)[
        card_groups.card_set
    ]
    free = np.bincount(
        card_groups.kind, nodes * card_groups.count * (card_groups.usable + 1), len(card_groups.kinds.values)
    )
    return [card_groups.kinds.values[kind].gpu for kind in np.argsort(-free, kind="stable").tolist() if free[kind]]


def _other_models(decision: Decision, rows: Ints) -> list[_Change]:
    """Those of the same maker first, since the same software runs on them, and then the largest."""
    table, wanted = FleetView(decision.fleet, rows), decision.footprint.cards.filter.models
    makers = {gpu_name(model).vendor for model in wanted}
    gpus = _kinds_on(decision, rows)
    gpus.sort(key=lambda gpu: (gpu_name(gpu.model).vendor not in makers, -(gpu_memory_gib(gpu) or 0)))
    if not gpus and not decision.footprint.cards.count:
        return [_Change(_DROPPING, "Any node, with or without a GPU", {"resources.gpu_models": None}, rows)]
    return [
        _Change(
            _ANOTHER_MODEL,
            f"Allow {label} as well",
            {"resources.gpu_models": [*wanted, label]},
            rows[CardFilter((label,)).mask(table)],
        )
        for label in list(dict.fromkeys(map(gpu_label, gpus)))[:_MOST_MODELS]
    ]


def _less_gpu_memory(decision: Decision, rows: Ints) -> list[_Change]:
    wanted = decision.footprint.cards.filter.memory_gib
    sizes = [size for gpu in _kinds_on(decision, rows) if 0 < (size := gpu_memory_gib(gpu) or 0) < wanted]
    if not sizes:
        return []
    size = max(sizes)
    served = rows[CardFilter(memory_gib=size).mask(FleetView(decision.fleet, rows))]
    text = f"Accept GPUs with {figure(size)} GB instead of {figure(wanted)}"
    return [_Change(1 - size / wanted, text, {"resources.gpu_memory_gib": size}, served)]
