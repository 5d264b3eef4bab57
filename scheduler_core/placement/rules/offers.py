"""The requirements on the cloud, the subnet, the instance type, and the market that an offer is sold on."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.model.offers import plain_type
from scheduler_core.model.regions import region_matches
from scheduler_core.model.requests.request import Request, ShownOffer, size_of
from scheduler_core.model.requests.sizes import TYPE, Size
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CARD, Floats, Mask, listed, price_text
from scheduler_core.placement.fleet.usage import NodeView
from scheduler_core.placement.rules.cards import CardFilter
from scheduler_core.placement.rules.conditions import (
    AllOf,
    AnyOf,
    Between,
    Condition,
    Not,
    OneOf,
    OnSource,
    Test,
    Where,
    same_text,
)
from scheduler_core.placement.rules.footprint import Footprint, named_shapes
from scheduler_core.placement.rules.requirement import Amount, Requirement
from scheduler_core.placement.rules.scope import Scope
from scheduler_core.placement.rules.shapes import shaped_hosts


def _same_type(instance_type: str, wanted: str) -> bool:
    return plain_type(instance_type) == plain_type(wanted)


def cloud_requirement(cloud: str, scope: Scope) -> Requirement:
    """A search finds that cloud's rows in price lists too."""
    on_kind = OnSource(lambda source: source.kind == cloud)

    def problem(view: NodeView) -> str:
        if view.node.offer and view.node.offer.provider != cloud:
            return f"is an offer of {view.node.offer.provider}, not {cloud}"
        return f"is on a source of kind {view.source.kind}, not {cloud}"

    condition = on_kind if scope.launch_only else AnyOf([on_kind, OneOf("provider", [cloud])])
    return Requirement("machine.cloud", f"On a source of kind {cloud}", condition, problem)


def subnet_requirement(fleet: Fleet, subnet: str) -> Requirement:
    accounts = {name: source.traits.subnet_zones for name, source in fleet.sources.items() if source.facts.has_subnets}
    zones = {name: zone for name, known in accounts.items() for found, zone in known if same_text(found, subnet)}
    in_zone = [AllOf([OneOf("source", [name]), Where("region", same_text, zone)]) for name, zone in zones.items()]

    def problem(view: NodeView) -> str:
        if zone := zones.get(view.source.name):
            return f"is not in {zone}, the zone of machine.aws_subnet_id"
        return f"is on {view.source.name}, whose last reading has no subnet {subnet} (machine.aws_subnet_id)"

    condition = AnyOf([Not(OneOf("source", accounts)), *in_zone])
    return Requirement("machine.aws_subnet_id", f"In the zone of {subnet}", condition, problem)


def native_offers(size: Size) -> Condition:
    """The offers that are this size's own type on their cloud."""
    types = size.native_types.items()
    return AnyOf([AllOf([OneOf("provider", [cloud]), Where("instance_type", _same_type, it)]) for cloud, it in types])


def of_type(instance_type: str, gpus: int, gpu_model: str) -> Condition:
    """The offers of one type with the same cards, which some clouds attach at will."""
    cards: list[Condition] = [Between("total_gpus", gpus * CARD, gpus * CARD)]
    if gpus:
        cards.append(CardFilter(device_name=gpu_model))
    named = Where("instance_type", _same_type, instance_type) if instance_type else OneOf("instance_type", [None])
    return AllOf([Between("offer", 1), named, *cards])


def in_region(place: str, region: str) -> bool:
    return region_matches(region, place, {})


def shown_offer_requirement(shown: ShownOffer) -> Requirement:
    parts = [OneOf("source", [shown.source]), of_type(shown.instance_type, shown.gpus, shown.gpu_model)]
    label = f"{shown.instance_type} on {shown.source}"
    if shown.region:
        parts.append(Where("region", in_region, shown.region))
        label += f" in {shown.region}"
    return Requirement("launch.offer", label, AllOf(parts), lambda _: f"is not {label}", fixed=True)


def type_requirements(fleet: Fleet, request: Request) -> Iterator[Requirement]:
    if name := request.machine.instance_type:
        yield _named_type(name)
    elif (size := size_of(request)) and size.native_types and fleet.having["offer"]:

        def problem(view: NodeView) -> str:
            assert view.node.offer
            cloud = view.node.offer.provider
            return f"is not {size.native_types[cloud]}, which {TYPE} {size.name} means on {cloud}"

        elsewhere = Not(OneOf("provider", size.native_types))
        label = f"On a cloud, {size.name} is {listed(list(size.native_types.values()))}"
        condition = AnyOf([elsewhere, native_offers(size)])
        yield Requirement(TYPE, label, condition, problem, remedy=f"Take any type as large as {size.name}")


def _named_type(name: str) -> Requirement:
    def passes(table: FleetView) -> Mask:
        has_shape = table.by_source(lambda source: bool(named_shapes(source.traits, name)))
        return np.where(shaped_hosts(table), has_shape, Where("instance_type", _same_type, name).mask(table))

    def problem(view: NodeView) -> str:
        if view.source.traits.shapes and view.node.kind == "host":
            return f"is on {view.source.name}, which has no instance type {name}"
        found = view.node.instance_type
        return f"has instance type {found}, not {name}" if found else "reports no instance type"

    return Requirement(TYPE, f"Instance type {name}", Test(passes), problem)


def market_requirements(fleet: Fleet, request: Request, footprint: Footprint) -> Iterator[Requirement]:
    """A step that no node in this fleet could fail is left out."""
    if footprint.spot and fleet.having["no_spot"]:
        sold = Test(lambda table: table.number("no_spot") == 0)
        yield Requirement("scheduling.provisioning_model", "Sold as spot", sold, lambda _: "is not sold as spot")
    if not footprint.spot and fleet.having["only_spot"]:
        sold = Test(lambda table: table.number("only_spot") == 0)
        yield Requirement("market", "Sold on demand", sold, lambda _: "is sold only as spot", fixed=True)
    if footprint.spot and fleet.having["offer"] and (ceiling := request.machine.spot_price) is not None:
        # The cloud itself enforces this ceiling, so an unknown price passes.
        def prices(table: FleetView) -> Floats:
            return table.number("spot_usd_per_hour")

        amount = Amount(ceiling, prices, price_text, ceiling=True)
        label, under = f"Spot price at most {price_text(ceiling)}", Test(lambda table: ~(prices(table) > ceiling))
        yield Requirement("machine.spot_price", label, under, amount=amount)
