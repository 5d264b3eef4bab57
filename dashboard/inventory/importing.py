"""Filling a source from a file: a list of nodes, or a table of prices."""

import dataclasses
from pathlib import Path

from django.utils import timezone

from dashboard.base.refusals import Conflict, Invalid
from dashboard.inventory.models import Source
from dashboard.inventory.readings import store_reading
from dashboard.inventory.sources import add_source, check_name, delete_source, pass_prices_on
from scheduler_core.formats.node_files import read_node_file
from scheduler_core.formats.price_tables import read_price_table
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.source import Inventory
from scheduler_core.providers.registry import IMPORTED_FILE, PRICE_LIST, PRICE_TABLE_CONFIG
from scheduler_core.providers.simulated import SIMULATED_TRAITS

_READERS = {False: read_node_file, True: read_price_table}


def read_file(path: Path, *, prices: bool) -> Inventory:
    try:
        return _READERS[prices](path)
    except InvalidInput as fault:
        try:
            _READERS[not prices](path)
        except InvalidInput:
            raise fault from None
    holds, how = ("nodes", "without") if prices else ("cloud prices", "with")
    raise InvalidInput(f"The file lists {holds}. Import it {how} “This is a table of cloud prices” (--prices).")


def import_nodes(name: str, inventory: Inventory, *, simulate: bool, prices: bool = False) -> Source:
    """Make or replace a source, whole or not at all."""
    existing = source_to_replace(name, simulate=simulate, prices=prices)
    kind, config = (PRICE_LIST, PRICE_TABLE_CONFIG) if prices else (IMPORTED_FILE, {})
    source = existing or add_source(name, kind, config)
    if simulate:
        inventory = dataclasses.replace(inventory, traits=SIMULATED_TRAITS)
    try:
        store_reading(source, inventory, timezone.now(), simulated=simulate)
    except Conflict:
        raise  # another import is filling it
    except BaseException:
        if not existing:
            delete_source(source)
        raise
    source.refresh_from_db()
    pass_prices_on(source)
    return source


def import_summary(source: Source) -> str:
    count = source.node_count - source.nodes.filter(made=True).count()
    what = f"{'simulated ' * source.simulated}{source.noun}{'s' * (count != 1)}"
    return f"Imported {count:,} {what} into the source {source.name}."


def can_replace(source: Source, *, prices: bool) -> bool:
    return not source.reads_itself and source.provider.lists_prices == prices


def source_to_replace(name: str, *, simulate: bool, prices: bool) -> Source | None:
    check_name(name)
    if simulate and prices:
        raise Invalid("A price table is only searched, so it cannot take simulated machines.")
    source = Source.objects.filter(name__iexact=name).first()
    if source and not can_replace(source, prices=prices):
        what = "an imported price table" if prices else "an imported file"
        raise Conflict(f"The source {source.name} is not {what}, so this file cannot replace it. Use another name.")
    return source
