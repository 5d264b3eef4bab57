"""A template's locks on its size, held against what a node would grant.

An offer is bought whole and a shape is taken whole, so a filter, a pin or a refusal that rules out the small ones would
otherwise lead to a large one, with every locked field unchanged.
A launch stores its template's own request, so the lock also holds when it is placed from the queue or after a refusal.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.gpu_names import gpu_label
from scheduler_core.model.node import Node
from scheduler_core.model.requests.request import Request, SizeLock, size_of
from scheduler_core.placement.fleet.fleet import Fleet
from scheduler_core.placement.fleet.partial_sort import first_rows
from scheduler_core.placement.fleet.table import FleetView
from scheduler_core.placement.fleet.units import CARD, Floats, Mask
from scheduler_core.placement.ranking.order import OfferOrder
from scheduler_core.placement.rules.cards import CardFilter
from scheduler_core.placement.rules.compile import requirements_of
from scheduler_core.placement.rules.conditions import Test
from scheduler_core.placement.rules.footprint import Footprint
from scheduler_core.placement.rules.offers import native_offers, of_type
from scheduler_core.placement.rules.requirement import Requirement
from scheduler_core.placement.rules.scope import Scope
from scheduler_core.placement.rules.shapes import shaped_hosts

LOCK_PATH = "template.size"
_PARTS = {"cpus": "cpus", "memory_gib": "memory", "disk_gib": "disk", "gpus": "gpus"}


def lock_requirements(fleet: Fleet, lock: SizeLock, scope: Scope, footprint: Footprint) -> Iterator[Requirement]:
    """Nothing where every node grants just what was asked for."""
    if not (fleet.having["offer"] or footprint.shaped):
        return
    alone = _Alone(fleet, lock, scope)
    allowed = np.ones(len(fleet), bool)
    best = alone.best_offer() if fleet.having["offer"] else None
    if fleet.having["offer"]:
        allowed &= ~alone.on_sale | alone.offers_like(best)
    if footprint.shaped:
        allowed &= ~shaped_hosts(alone.table) | alone.shapes_within(footprint)
    own = f", which gets {fleet.entries[best].node.instance_type}" if best is not None else ""
    yield Requirement(
        LOCK_PATH,
        "Of the size that the template locks",
        Test(lambda table: allowed.copy() if table.rows is None else allowed[table.rows]),
        lambda view: f"is not of the size that the template locks{own if view.node.kind == 'offer' else ''}",
        fixed=True,
    )


class _Alone:
    """What the template would get with nothing beside it, if no node were full, down or ruled out."""

    def __init__(self, fleet: Fleet, lock: SizeLock, scope: Scope) -> None:
        self._fleet, self._lock, self._template = fleet, lock, lock.template
        self._scope = Scope(without_sources=scope.without_sources)
        self._parts = [part for name, part in _PARTS.items() if name in lock.fields]
        self._footprint = Footprint.of(lock.template, sources=fleet.sources.values())
        self.table = FleetView(fleet)
        self.on_sale: Mask = self.table.by_source(lambda source: source.launchable) & (fleet.number("offer") > 0)

    def _matching(self, request: Request) -> Mask:
        mask: Mask = self._fleet.number("obstacle") == 0
        emptied = self.table.if_empty()
        with suppress(InvalidInput):  # it names a source that is gone
            for requirement in requirements_of(self._fleet, request, self._scope, self._footprint, []):
                if requirement.about != "state":
                    mask &= requirement.condition.mask(emptied)
            return mask
        return np.zeros(len(self._fleet), bool)

    def best_offer(self) -> int | None:
        """Its row. A template that is meant for elsewhere gets the best of its size, with no card to spare."""
        fleet, template = self._fleet, self._template
        rows = np.flatnonzero(self.on_sale & self._matching(template))
        if not len(rows):
            no_spare = self.table.number("total_gpus") <= self._footprint.cards.count * CARD
            rows = np.flatnonzero(self.on_sale & no_spare & self._matching(_size_only(template)))
        if not len(rows):
            return None
        order = OfferOrder(fleet, self._footprint, rows)
        return int(first_rows(rows, [*order.before_price(), *order.by_price(), fleet.number("id").take], 1)[0])

    def offers_like(self, best: int | None) -> Mask:
        if best is None:
            return np.zeros(len(self._fleet), bool)
        table, node, size = self.table, self._fleet.entries[best].node, size_of(self._template)
        if not {"cpus", "memory", "gpus"}.issubset(self._parts):
            return self._within(best, node)
        like = of_type(node.instance_type or "", len(node.gpus), node.gpus[0].model if node.gpus else "").mask(table)
        if size:  # an admin has said what it is on each cloud
            like |= native_offers(size).mask(table) & (table.number("total_gpus") == self._footprint.cards.total)
        return like

    def _within(self, best: int, node: Node) -> Mask:
        mask = np.ones(len(self._fleet), bool)
        for part in set(self._parts) - {"disk"}:  # an offer's disk is as large as was asked for
            figures = self.table.number(f"total_{part}")
            mask &= ~(figures > figures[best])
        if node.gpus and not self._lock.fields.isdisjoint({"gpu_models", "gpu_memory_gib"}):
            mask &= CardFilter((gpu_label(node.gpus[0]),)).mask(self.table)
        return mask

    def shapes_within(self, footprint: Footprint) -> Mask:
        """On each host no more than the template takes there, and nowhere more cards than it must take."""
        mask = np.ones(len(self._fleet), bool)
        for part in self._parts:
            most = self._held(self._footprint, part)
            if part == "gpus" and (hosts := shaped_hosts(self.table) & self._matching(self._template)).any():
                most = np.minimum(most, most[hosts].min())
            mask &= self._held(footprint, part) <= most
        return mask

    def _held(self, footprint: Footprint, part: str) -> Floats:
        return footprint.gpu_units(self.table) if part == "gpus" else footprint.units(part, self.table)


def _size_only(template: Request) -> Request:
    bare = Request()
    machine = bare.machine.model_copy(update={"instance_type": template.machine.instance_type})
    scheduling = bare.scheduling.model_copy(update={"provisioning_model": template.scheduling.provisioning_model})
    parts = {"filters": bare.filters, "hints": bare.hints, "machine": machine, "scheduling": scheduling}
    return template.model_copy(update=parts)
