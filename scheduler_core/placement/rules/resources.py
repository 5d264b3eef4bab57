"""The requirements on GPUs, CPUs, memory, disk and price."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scheduler_core.model.requests.request import Request, size_of
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import (
    CARD,
    CPU,
    GIB,
    Mask,
    cpus_text,
    figure,
    gib_text,
    gpus_text,
    listed,
    price_text,
)
from scheduler_core.placement.fleet.usage import NodeView
from scheduler_core.placement.rules.cards import CardFilter, CardFootprint
from scheduler_core.placement.rules.conditions import AnyOf, Between, IsNode, OnSource, Test
from scheduler_core.placement.rules.footprint import PARTS, Footprint
from scheduler_core.placement.rules.offers import native_offers
from scheduler_core.placement.rules.requirement import Amount, Requirement

SHARING_PATH = "resources.gpus.share"

# A field of CardFilter, its path, its label, and what the node lacks.
_CARD_CONDITIONS = (
    ("models", "resources.gpu_models", "GPU model {}", "no {}"),
    ("memory_gib", "resources.gpu_memory_gib", "GPU memory ≥ {} GB", "no such GPU known to have {} GB"),
    ("vendor_name", "filters.gpu_vendor_name", "GPU maker contains “{}”", "no such GPU made by “{}”"),
    ("device_name", "filters.gpu_device_name", "GPU name contains “{}”", "no such GPU with “{}” in its name"),
    ("vendor_id", "filters.gpu_vendor_id", "GPU vendor id contains “{}”", "no such GPU with “{}” in its id"),
    ("device_id", "filters.gpu_device_id", "GPU device id contains “{}”", "no such GPU with “{}” in its id"),
    ("idle", "filters.gpu_available", "A GPU that nobody uses", "no such GPU idle"),
)
_WORDS: dict[str, tuple[str, Callable[[float], str], str]] = {
    "cpus": ("resources.cpus", cpus_text, ""),
    "memory": ("resources.memory_gib", gib_text, " of memory"),
    "disk": ("resources.disk_gib", gib_text, " of disk"),
}
_SHARING = Requirement(
    SHARING_PATH,
    "Lets machines share a GPU",
    OnSource(lambda source: source.traits.shares_gpus),
    lambda view: f"is on {view.source.name}, which gives out whole GPUs only",
)


def resource_requirements(fleet: Fleet, request: Request, footprint: Footprint) -> Iterator[Requirement]:
    filters = request.filters
    if filters.has_gpu:
        yield Requirement("filters.has_gpu", "Has a GPU", CardFilter(), lambda _: "has no GPU", alone=CardFilter())
    yield from _card_requirements(footprint.cards.filter)
    if footprint.cards.share < CARD and not all(source.traits.shares_gpus for source in fleet.sources.values()):
        yield _SHARING
    if footprint.cards.count:
        yield _gpu_requirement(footprint.cards)
    elif fleet.having["gpu_work_only"]:
        yield _gpu_work_requirement(footprint)
    size = size_of(request) if fleet.having["offer"] else None
    for part, wanted in (("cpus", footprint.cpus), ("memory", footprint.memory_gib), ("disk", footprint.disk_gib)):
        if wanted and part == "cpus" and request.scheduling.min_node_cpus:
            yield from _overcommit_requirements(footprint, request.resources.cpus or wanted, wanted)
        elif wanted and size and part != "disk":
            # A size's native type is that size on its cloud, whatever its figures.
            by_figures = _capacity_requirement(footprint, part, wanted)
            yield replace(by_figures, condition=AnyOf([by_figures.condition, native_offers(size)]))
        elif wanted:
            yield _capacity_requirement(footprint, part, wanted)
        elif any(footprint.on_source(part, source) for source in fleet.sources.values()):
            default = _default_requirement(footprint, part)
            # Every cloud has a default disk, which its offers never lack.
            if part != "disk" or not default.condition.mask(FleetView(fleet)).all():
                yield default
    for path, part, gib in (("filters.mru", "memory", filters.mru), ("filters.sru", "disk", filters.sru)):
        if gib:
            amount = _amount(part, gib)
            label = f"{gib_text(gib)}{amount.of} known to be free"
            yield Requirement(path, label, Between(f"left_{part}", round(gib * GIB)), amount=amount, about="capacity")
    if limit := filters.max_usd_per_hour:
        amount = Amount(limit, footprint.prices, price_text, ceiling=True)
        label = f"At most {price_text(limit)}"
        yield Requirement("filters.max_usd_per_hour", label, Between(footprint.prices, high=limit), amount=amount)


def _card_requirements(wanted: CardFilter) -> Iterator[Requirement]:
    so_far: dict[str, Any] = {}
    for name, path, label, lack in _CARD_CONDITIONS:
        if value := getattr(wanted, name):
            shown = listed(list(value)) if name == "models" else figure(value) if name == "memory_gib" else value
            lacking = (lack if so_far else lack.replace("such ", "")).format(shown)
            so_far[name] = value
            yield Requirement(
                path,
                label.format(shown),
                CardFilter(**so_far),
                _card_problem(lacking),
                about="capacity" if name == "idle" else "fact",
                alone=replace(CardFilter(), **{name: value}),
            )


def _card_problem(lacking: str) -> Callable[[NodeView], str]:
    def problem(view: NodeView) -> str:
        cards = [f"{count} × {label}" for label, count in Counter(card.label for card in view.cards).items()]
        return f"has {listed(cards, 'and')}, and {lacking}" if cards else "has no GPU"

    return problem


def _gpu_requirement(cards: CardFootprint) -> Requirement:
    gpus = cards.total / CARD
    amount = Amount(gpus, cards.most, gpus_text)
    label = f"{gpus_text(gpus)} free on one {'node' if cards.share == CARD else 'card'}"
    return Requirement("resources.gpus", label, cards, amount=amount, about="capacity", alone=cards.of_any_kind())


def _gpu_work_requirement(footprint: Footprint) -> Requirement:
    passes = Test(lambda table: (table.number("gpu_work_only") == 0) | (footprint.gpu_units(table) > 0))
    problem = "takes only machines that ask for a GPU"
    return Requirement("gpu_work_only", "Takes machines without a GPU", passes, lambda _: problem, fixed=True)


def _amount(part: str, wanted: float) -> Amount:
    _, text, of = _WORDS[part]
    return Amount(wanted, lambda table: table.number(f"left_{part}") / PARTS[part], text, of)


def _has_capacity(footprint: Footprint, part: str) -> Test:
    # Written as "not less", so that an amount that the source does not report blocks nothing.
    return Test(lambda table: ~(table.number(f"left_{part}") < footprint.asked_units(part, table)))


def _capacity_requirement(footprint: Footprint, part: str, wanted: float) -> Requirement:
    amount = _amount(part, wanted)
    label = f"{amount.text(wanted)}{amount.of} free"
    return Requirement(_WORDS[part][0], label, _has_capacity(footprint, part), amount=amount, about="capacity")


def _overcommit_requirements(footprint: Footprint, size: float, held: float) -> Iterator[Requirement]:
    amount = Amount(size, lambda table: table.number("total_cpus") / CPU, cpus_text)
    yield Requirement("resources.cpus", f"Has {cpus_text(size)} in all", Between(amount.offered, size), amount=amount)
    yield replace(_capacity_requirement(footprint, "cpus", held), path="resources.cpus.held", fixed=True)


def chosen_cards_requirement(cards: CardFootprint, node_id: int) -> Requirement:
    def passes(table: FleetView) -> Mask:
        mask = IsNode([node_id]).mask(table)
        at = np.flatnonzero(mask)
        mask[at] = cards.slots(table.part(at)) > 0
        return mask

    def problem(view: NodeView) -> str:
        if len(set(cards.only)) != cards.count:
            return f"needs {gpus_text(cards.total / CARD)}, which is not what {_numbered(cards.only)} would give"
        return "; ".join(filter(None, (_card_obstacle(cards, view, index) for index in cards.only))) or (
            f"needs {_numbered(cards.only)} of the chosen node"
        )

    return Requirement("cards", f"{_numbered(cards.only)} free", Test(passes), problem, about="capacity", fixed=True)


def _numbered(indexes: tuple[int, ...]) -> str:
    return f"GPU{'s' if len(indexes) > 1 else ''} {listed(list(map(str, indexes)), 'and')}"


def _card_obstacle(cards: CardFootprint, view: NodeView, index: int) -> str:
    if not 0 <= index < len(view.cards):
        return f"has no GPU {index}"
    if (gpu := view.node.gpus[index]).condition != "ok":
        return f"needs GPU {index}, which is {gpu.condition}"
    if not cards.filter.accepts(gpu):
        return f"needs GPU {index}, which is not of the kind asked for"
    card = view.cards[index]
    if card.state != "blocked" and cards.takes(gpu, round(card.free_share * CARD)):
        return ""
    names = [it.name or it.owner or "other work" for it in view.workloads if index in it.cards and not it.reserved]
    return f"needs GPU {index}, which is " + (f"in use by {listed(names, 'and')}" if names else "taken")


def _default_requirement(footprint: Footprint, part: str) -> Requirement:
    path, text, of = _WORDS[part]

    def problem(view: NodeView) -> str:
        free = {"cpus": view.free.cpus, "memory": view.free.memory_gib, "disk": view.free.disk_gib}[part] or 0
        return f"needs {text(footprint.on_source(part, view.source))}{of} by default, {figure(free)} free"

    label = f"Capacity for the default {'CPUs' if part == 'cpus' else part}"
    return Requirement(path, label, _has_capacity(footprint, part), problem, about="capacity", fixed=True)
