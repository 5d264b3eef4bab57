"""What a button that spends money shows: an offer and its price, and how both come back when it is pressed."""

from contextlib import suppress
from typing import NamedTuple

from dashboard.base.refusals import Conflict, Invalid
from dashboard.fleet.cache import current_fleet
from dashboard.inventory.models import FleetState
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.searches import first_search
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.regions import region_around
from scheduler_core.model.requests.request import ShownOffer
from scheduler_core.placement.fleet.usage import Entry
from scheduler_core.placement.schedule import schedule
from scheduler_core.planning.forecast import forecast


class Quote(NamedTuple):
    """Of starting a machine, or launching it again, today."""

    paid: bool = False
    usd_per_hour: float | None = None
    offer: ShownOffer | None = None


def quote_for(machine: Machine, at_least: FleetState | None = None) -> Quote:
    if machine.node_id is None:
        return _quote_unplaced(machine)
    if not machine.is_paid:
        return Quote()
    with current_fleet(at_least) as fleet:
        entry = fleet.entry(machine.node_id)
    if entry is None or entry.node.offer is None:  # so what it last cost
        return Quote(True, machine.usd_per_hour)
    price = entry.node.offer.spot_usd_per_hour if machine.scheduling["preemptible"] else entry.node.usd_per_hour
    return Quote(True, round(price, 6) if price else machine.usd_per_hour, offer_of(entry))


def _quote_unplaced(machine: Machine) -> Quote:
    """By where its request would go now, or else once it had waited."""
    with current_fleet() as fleet, suppress(InvalidInput):
        request, scope = first_search(fleet, machine)
        matches = schedule(fleet, request, scope, limit=1).matches
        if not matches and (ahead := forecast(fleet, request, 1, scope)):
            matches = ahead.placements
        if matches and matches[0].source.traits.paid:
            return Quote(True, matches[0].usd_per_hour, offer_of(matches[0].entry))
    return Quote()


def offer_of(entry: Entry, *, in_its_region: bool = False) -> ShownOffer | None:
    node = entry.node
    if node.kind != "offer":
        return None
    region = region_around(node.region) if in_its_region and node.region else ""
    model = node.gpus[0].model if node.gpus else ""
    return ShownOffer(entry.source, node.instance_type or "", len(node.gpus), model, region)


def shown_offer(node_id: int, *, in_its_region: bool = False) -> ShownOffer | None:
    """As a button sends back the node that it stood beside. None for a host."""
    with current_fleet() as fleet:
        entry = fleet.entry(node_id)
    if entry is None:
        raise Conflict("What that button showed is no longer on offer, so nothing was launched.")
    return offer_of(entry, in_its_region=in_its_region)


def shown_price(text: str | None) -> float | None:
    """As a button sends back the price that stood on it."""
    try:
        price = float(text or 0)
    except ValueError:
        price = -1
    if not 0 <= price <= 1_000_000:
        raise Invalid("The button's price could not be read. Load the page again.")
    return price or None


def require_shown_price(machine: Machine, text: str | None) -> None:
    if (shown := shown_price(text)) and (quote_for(machine).usd_per_hour or 0) > shown:
        raise Conflict("The price has risen since that page was drawn, so nothing was started.")
