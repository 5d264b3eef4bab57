"""What one machine would hold on a node, and what it would cost there."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler_core.model.node import Node
from scheduler_core.model.requests.request import Request
from scheduler_core.model.requests.scheduling import is_spot
from scheduler_core.model.source import Shape, SourceInfo, Traits
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import (
    CARD,
    CPU,
    GIB,
    Floats,
    cpus_text,
    gib_text,
    gpus_text,
    in_units,
    listed,
)
from scheduler_core.placement.fleet.usage import Amounts
from scheduler_core.placement.rules.cards import CardFilter, CardFootprint
from scheduler_core.placement.rules.conditions import OneOf, same_text
from scheduler_core.placement.rules.scope import ANYWHERE, Scope

PARTS = {"cpus": CPU, "memory": GIB, "disk": GIB}
_PRICE_DECIMALS = 6


@dataclass(frozen=True, slots=True)
class Footprint:
    """An amount that is None takes the source's default."""

    cpus: float | None  # that it holds, which on an overcommitted node is fewer than it has
    memory_gib: float | None
    disk_gib: float | None
    cards: CardFootprint
    spot: bool = False
    shape: Shape | None = None  # that these amounts are from
    # For each source that has shapes: one in each that fits, smallest first. A host takes the first that it can.
    shaped: Mapping[str, tuple["Footprint", ...]] = field(default_factory=dict)
    always_shares: bool = False

    @classmethod
    def of(cls, request: Request, scope: Scope = ANYWHERE, sources: Iterable[SourceInfo] = ()) -> "Footprint":
        resources, filters = request.resources, request.filters
        accepted = CardFilter(
            models=tuple(resources.gpu_models or ()),
            memory_gib=resources.gpu_memory_gib or 0,
            vendor_name=filters.gpu_vendor_name or "",
            device_name=filters.gpu_device_name or "",
            vendor_id=filters.gpu_vendor_id or "",
            device_id=filters.gpu_device_id or "",
            idle=bool(filters.gpu_available),
        )
        gpus = in_units(resources.gpus, CARD)
        cards = CardFootprint(accepted, 1, gpus) if 0 < gpus < CARD else CardFootprint(accepted, -(-gpus // CARD))
        cpus = request.scheduling.min_node_cpus or resources.cpus or None
        cards = replace(cards, only=scope.cards) if scope.cards else cards
        disk_gib = 0 if scope.holds_disk else resources.disk_gib or None
        footprint = cls(cpus, resources.memory_gib or None, disk_gib, cards, is_spot(request.scheduling))
        footprint = replace(footprint, always_shares=True) if scope.always_shares else footprint
        shaped = {
            source.name: tuple(footprint._in(shape, request) for shape in fitting_shapes(source.traits, request))
            for source in sources
            if source.traits.shapes
        }
        return replace(footprint, shaped=shaped) if shaped else footprint

    def _in(self, shape: Shape, request: Request) -> "Footprint":
        accepted = replace(self.cards.filter, shape_model=shape.gpu_model)
        cards = replace(self.cards, filter=accepted, count=shape.gpus, share=CARD) if shape.gpus else self.cards
        disk_gib = 0 if self.disk_gib == 0 else shape.disk_gib or self.disk_gib
        return Footprint(
            request.scheduling.min_node_cpus or shape.cpus, shape.memory_gib, disk_gib, cards, self.spot, shape
        )

    def on_node(self, source: str, node: Node) -> "Footprint":
        """In the shape that this node gives, if any."""
        for footprint in self.shaped.get(source, ()) if node.kind == "host" else ():
            of_its_type = footprint.host_type in ("", node.instance_type)
            accepted = footprint.cards.filter
            is_safe = not footprint.may_get_any_card or all(map(accepted.busy_or_not().accepts, node.gpus))
            if of_its_type and is_safe and sum(map(accepted.accepts, node.gpus)) >= footprint.cards.count:
                return footprint
        return self

    @property
    def host_type(self) -> str:
        return self.shape.host_type if self.shape else ""

    @property
    def may_get_any_card(self) -> bool:
        """Its shape names no model, so the provider picks, and every card of the host must be one that will do."""
        return bool(self.shape and self.shape.gpus and not self.shape.gpu_model)

    def each(self, table: FleetView, read: Callable[["Footprint"], NDArray[Any]]) -> NDArray[Any]:
        """A column in which each row is read for the footprint that `on_node` gives it."""
        values = read(self)
        for source, footprints in self.shaped.items():
            unshaped = OneOf("source", [source]).mask(table) & (table.number("offer") == 0)
            for footprint in footprints if unshaped.any() else ():
                here = unshaped & footprint.cards.mask(FleetView(table.fleet, table.rows, emptied=True))
                if footprint.may_get_any_card:
                    here &= footprint.cards.filter.busy_or_not().accepts_all(table)
                if footprint.host_type:
                    here &= OneOf("instance_type", [footprint.host_type]).mask(table)
                values, unshaped = np.where(here, read(footprint), values), unshaped & ~here
        return values

    def on_source(self, part: str, source: SourceInfo) -> float:
        """The CPUs, or GiB of memory or disk, asked for on this source. Where there are shapes, they set defaults."""
        traits = source.traits
        if part == "disk":
            return traits.default_disk_gib if self.disk_gib is None else self.disk_gib
        asked, default = (
            (self.cpus, traits.default_cpus) if part == "cpus" else (self.memory_gib, traits.default_memory_gib)
        )
        return asked or (0 if traits.shapes else default)

    def takes_share(self, part: str, source: SourceInfo) -> bool:
        """Whether its GPUs bring their fair share of the CPUs or memory there, in place of the source's default."""
        if not self.cards.count or (self.cpus if part == "cpus" else self.memory_gib) or source.traits.shapes:
            return False
        return self.always_shares or self.on_source(part, source) > 0

    def shares_on(self, sources: Iterable[SourceInfo]) -> bool:
        return any(self.takes_share(part, source) for source in sources for part in ("cpus", "memory"))

    def asked_units(self, part: str, table: FleetView) -> Floats:
        return table.by_source(lambda source: float(in_units(self.on_source(part, source), PARTS[part])))

    def units(self, part: str, table: FleetView) -> Floats:
        """The least that the machine holds on each host."""
        return self.each(table, lambda footprint: footprint.asked_units(part, table))

    def gpu_units(self, table: FleetView) -> Floats:
        return self.each(table, lambda footprint: np.full(len(table), footprint.cards.total))

    def held(self, node: Node, source: SourceInfo) -> Amounts:
        asked = self.held_on_host(source)
        if node.kind == "offer":
            return Amounts(node.cpus, node.memory_gib or asked.memory_gib, asked.disk_gib, len(node.gpus))
        return asked

    def held_on_host(self, source: SourceInfo) -> Amounts:
        cpus, memory_gib, disk_gib = (self.on_source(part, source) for part in PARTS)
        return Amounts(cpus, memory_gib, disk_gib, self.cards.total / CARD)

    def offer_prices(self, table: FleetView) -> Floats:
        """On the market that the machine would be bought on; NaN if unknown."""
        return table.number("spot_usd_per_hour" if self.spot else "usd_per_hour")

    def prices(self, table: FleetView) -> Floats:
        """The node's price times the machine's largest share of it; an offer's whole price; NaN if unknown."""
        offers = table.number("offer") > 0
        if offers.all():
            return self.offer_prices(table).round(_PRICE_DECIMALS)
        wanted = self.units("cpus", table), self.units("memory", table), self.gpu_units(table)
        share: Any = 0
        for part, amount in zip(("cpus", "memory", "gpus"), wanted, strict=True):
            share = np.fmax(share, amount / np.maximum(table.number(f"total_{part}"), 1))
        on_hosts = table.number("usd_per_hour") * np.minimum(share, 1)
        prices: Floats = np.where(offers, self.offer_prices(table), on_hosts)
        return prices.round(_PRICE_DECIMALS)


def named_shapes(traits: Traits, name: str) -> list[Shape]:
    return [shape for shape in traits.shapes if same_text(shape.name, name)]


def fitting_shapes(traits: Traits, request: Request) -> list[Shape]:
    """The smallest that fits for each sort of host, smallest first. Unless named, none holds a GPU for nothing."""
    asked, name = request.resources, request.machine.instance_type
    given = asked.cpus, asked.memory_gib, asked.disk_gib
    defaults = (0, 0, 0) if name else (traits.default_cpus, traits.default_memory_gib, traits.default_disk_gib)
    cpus, memory_gib, disk_gib = (amount or default for amount, default in zip(given, defaults, strict=True))
    fitting = [
        shape
        for shape in (named_shapes(traits, name) if name else traits.shapes)
        if shape.cpus >= cpus
        and shape.memory_gib >= memory_gib
        and (not shape.disk_gib or shape.disk_gib >= disk_gib)  # with none of its own, it takes any
        and (shape.gpus >= asked.gpus if asked.gpus else name or not shape.gpus)
    ]
    smallest: dict[tuple[str, str], Shape] = {}
    for shape in sorted(fitting, key=lambda it: (it.gpus, it.cpus, it.memory_gib, it.disk_gib, it.name)):
        smallest.setdefault((shape.host_type, shape.gpu_model), shape)
    return list(smallest.values())


def shape_text(shape: Shape) -> str:
    """Such as "m1.large (4 CPUs, 8 GiB of memory and 80 GiB of disk)"."""
    cards = f"{shape.gpus} × {shape.gpu_model}" if shape.gpu_model else gpus_text(shape.gpus)
    parts = [cards] if shape.gpus else []
    parts += [cpus_text(shape.cpus), f"{gib_text(shape.memory_gib)} of memory"]
    parts += [f"{gib_text(shape.disk_gib)} of disk"] if shape.disk_gib else []
    return f"{shape.name} ({listed(parts, 'and')})"
