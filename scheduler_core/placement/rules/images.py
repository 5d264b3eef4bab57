"""The requirements that keep a launch from paying for what its image cannot run on, or for less than a card."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.regions import region_matches
from scheduler_core.model.requests.request import Request, shown_offer_of, size_of
from scheduler_core.model.source import MissingImage
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import Mask
from scheduler_core.placement.fleet.usage import NodeView
from scheduler_core.placement.rules.conditions import AnyOf, Between, Not, OneOf, OnSource, Test, Where
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.rules.offers import in_region, native_offers
from scheduler_core.placement.rules.requirement import Requirement
from scheduler_core.placement.rules.scope import Scope

_NAME_ONE = "so a launch must name one in machine.image"


def image_requirements(fleet: Fleet, request: Request, scope: Scope, footprint: Footprint) -> Iterator[Requirement]:
    if scope.holds_disk:  # it boots what it has
        return
    if not request.machine.image:
        sources = (source for source in fleet.sources.values() if source.launchable)
        if missing := {source.name: images for source in sources if (images := source.traits.missing_images)}:
            yield _default_image_requirement(missing, request, footprint)
        if fleet.having["image_obstacle"]:
            condition = AnyOf([Not(Between("image_obstacle", 1)), OnSource(lambda source: not source.launchable)])
            label = "Runs with a default image"
            yield Requirement("launch.driver", label, condition, _driver_problem, fixed=True)
    names_hardware = request.resources.gpu_models or request.machine.instance_type or shown_offer_of(request)
    if fleet.having["by_name_only"] and not names_hardware and scope.node_id is None:
        yield _ordinary_card_requirement(request)


def _driver_problem(view: NodeView) -> str:
    return f"{view.node.image_obstacle}, {_NAME_ONE}"


def _ordinary_card_requirement(request: Request) -> Requirement:
    """Slices are the cheapest offers with a GPU, and an image that was named for any GPU has the usual driver."""

    def problem(view: NodeView) -> str:
        what = f"its {gpu_label(view.node.gpus[0])}" if view.node.gpus else "it"
        return f"goes only to a request that names {what} or its instance type"

    size = size_of(request)
    condition = AnyOf([Not(Between("by_name_only", 1)), *([native_offers(size)] if size else [])])
    return Requirement("launch.card", "Whole cards with the usual driver", condition, problem, fixed=True)


def _default_image_requirement(
    missing: Mapping[str, Sequence[MissingImage]], request: Request, footprint: Footprint
) -> Requirement:
    """By what was asked for, or a request without GPUs would move on to the offers whose GPU image is still there."""

    def passes(table: FleetView) -> Mask:
        with_gpus = footprint.gpu_units(table) > 0
        if request.machine.instance_type:
            with_gpus |= (table.number("offer") > 0) & (table.number("total_gpus") > 0)
        lacks = np.zeros_like(with_gpus)
        for source, images in missing.items():
            for image in images:
                there = Where("region", in_region, image.region).mask(table) if image.region else True
                lacks |= OneOf("source", [source]).mask(table) & there & (with_gpus == image.for_gpus)
        return ~lacks

    def problem(view: NodeView) -> str:
        there = [it for it in missing[view.source.name] if not it.region or region_matches(it.region, view.node.region)]
        image = min(there, key=lambda image: image.for_gpus != bool(footprint.cards.count))
        setting = "default_gpu_image" if image.for_gpus else "default_image"
        return (
            f"is on {view.source.name}, whose default image {image.name} is gone. "
            f"An admin can change its {setting}, or a launch can name one in machine.image"
        )

    return Requirement("launch.image", "Has its default image", Test(passes), problem, fixed=True)
