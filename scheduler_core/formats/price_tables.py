"""Reads an admin's own price table, under our column names or those of gpuhunt's and SkyPilot's catalogues."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from scheduler_core.formats.gpu_cells import card_models, card_sizes_gib
from scheduler_core.formats.node_fields import (
    ALL_CARDS_MEMORY,
    CPUS,
    DISK,
    GPU_MEMORY,
    GPU_MODEL,
    GPUS,
    MEMORY,
    PRICE_TITLE,
)
from scheduler_core.formats.node_records import MAX_GPUS_PER_NODE
from scheduler_core.formats.price_offers import MAX_PRICE_ROWS, PricedItem, PriceList, is_on_sale
from scheduler_core.formats.skypilot import card_memory_gib, is_catalogue, is_whole_machine, provider_of
from scheduler_core.formats.tabular.choices import NO_CHOICES, Choices
from scheduler_core.formats.tabular.headings import Field, HeadingProblem, Schema
from scheduler_core.formats.tabular.raw_files import read_bytes
from scheduler_core.formats.tabular.records import Record
from scheduler_core.formats.tabular.reports import FileReport
from scheduler_core.formats.tabular.tables import Table
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import Node
from scheduler_core.model.numbers import PRICE_UNITS
from scheduler_core.model.source import Inventory

_PRICE = ["price", "cost", "hourly price", "on demand", "on demand price"]
_PRICES = ("usd_per_hour", "spot_usd_per_hour")
_ZONE = ["zone", "availability zone"]
_PRICE_TABLE = Schema(
    Field("provider", ["cloud"], title="Provider"),
    Field("instance_type", ["instance name", "instance", "machine type", "name"], required=True, title="Instance type"),
    Field("region", ["location"], vague=_ZONE, title="Region"),
    Field("zone", vague=_ZONE, is_aside=True, title="Zone"),
    replace(CPUS, required=True),
    MEMORY,
    DISK,
    GPUS,
    GPU_MODEL,
    Field("gpu_vendor", title="GPU vendor"),
    GPU_MEMORY,
    ALL_CARDS_MEMORY,
    Field("arch", ["cpu arch", "architecture"], title="CPU architecture"),
    Field("usd_per_hour", _PRICE, PRICE_UNITS, required=True, title=PRICE_TITLE),
    Field("spot", ["preemptible"], title="Whether the price is for spot"),
    # "spot" as in "Spot ($/h)"
    Field("spot_usd_per_hour", ["spot price", "spot cost", "spot"], PRICE_UNITS, title="Spot price, in USD per hour"),
    Field("flags", title="gpuhunt’s flags"),
    Field("gpu_info", is_aside=True, title="SkyPilot’s GPU details"),
)


class _Spelling(NamedTuple):
    """How people name a provider, and how to write its types and regions as its API does."""

    names: tuple[str, ...] = ()
    instance_type: Callable[[str], str] = str
    region: Callable[[str], str] = str


# A connected account finds its prices under the name of its source kind.
_SPELLINGS = {
    "aws": _Spelling(("amazon", "amazon web services", "amazon ec2", "ec2"), str.lower, str.lower),
    "gcp": _Spelling(
        ("google", "google cloud", "google cloud platform", "compute engine", "gce"), str.lower, str.lower
    ),
    # Its pages write "East US" for eastus.
    "azure": _Spelling(("microsoft", "microsoft azure", "az"), region=lambda name: name.lower().replace(" ", "")),
}
_PROVIDERS = {name: provider for provider, spelling in _SPELLINGS.items() for name in spelling.names}
_ARCHES = {"x86_64": "x86", "x86-64": "x86", "x64": "x86", "amd64": "x86", "arm64": "arm", "aarch64": "arm"}
_SPOT = ("true", "yes", "y", "1", "x", "spot")
_ON_DEMAND = ("false", "no", "n", "0", "on demand", "on-demand")


def examine_price_table(path: Path, choices: Choices = NO_CHOICES) -> FileReport:
    """The offers of a CSV, TSV or xlsx file. Raises InvalidInput only for one in which nothing can be read."""
    table = Table(read_bytes(path), _PRICE_TABLE, "prices", MAX_PRICE_ROWS, choices)
    warnings: list[str] = []
    rows = _rows_of_machines(table, warnings)
    provider = None
    if "provider" not in table.columns:
        if is_catalogue(table) and (provider := provider_of(rows)):
            warnings.append(
                f'The file names no provider. By the names of its machines, its prices are for "{provider}".'
            )
        else:
            problem = '"provider" is missing. Add that column, with the cloud of each price'
            table.layout.add_fault(HeadingProblem(problem, ask='If it is there, choose to read it as "Provider"'))
            table.faults.missing_fields = {*table.faults.missing_fields, "provider"}
    offers = _offers(table, rows, provider)
    warnings = [*table.warnings(["provider_data"]), *warnings]  # that column is gpuhunt's own
    return FileReport(Inventory(offers, warnings=warnings), table.faults, table.report())


def _rows_of_machines(table: Table, warnings: list[str]) -> list[Record]:
    rows: list[Record] = []
    left_out, from_skypilot = 0, is_catalogue(table)
    for row in table.faults.up_to_limit(table.rows):
        try:
            if not is_on_sale((row.text("flags") or "").split()):
                continue
            if from_skypilot and not is_whole_machine(row):
                left_out += 1
            else:
                rows.append(row)
        except InvalidInput as fault:
            table.faults.add_all(fault, row, _PARTS)
    if left_out:
        warnings.append(f"Rows that price only a part of a machine or of a GPU are left out: {left_out:,}.")
    if not rows and not table.faults.count:
        problem = "No row of the table prices a whole machine that is on sale, with its type and CPUs."
        table.faults.add(InvalidInput(problem))
    return rows


def _offers(table: Table, rows: list[Record], provider: str | None) -> list[Node]:
    prices, from_skypilot = PriceList(), is_catalogue(table)
    # An offer is for a region, and takes the dearest of its zones. Only one zone can contradict itself.
    in_zone: dict[tuple[PricedItem, str | None, bool], float] = {}
    for row in table.faults.up_to_limit(rows):
        try:
            listing, zone = _listing(row, provider or row.required_text("provider")), row.text("zone")
            asked = [(field, row.number(field)) for field in _PRICES]
            is_spot = _is_spot(row)
        except InvalidInput as fault:
            table.faults.add_all(fault, row, _PARTS)
            continue
        is_spot_only = from_skypilot and asked[1][1]  # where its own price is empty
        for (field, price), spot in zip(asked, (is_spot, True), strict=True):
            if price and not from_skypilot and in_zone.setdefault((listing, zone, spot), price) != price:
                what = "spot price" if spot else "price"
                table.faults.add(row.fault(field, f"is a second {what} for the same offer. Keep one"))
            elif price is not None or (field == "usd_per_hour" and not is_spot_only):
                prices.add(listing, price, spot=spot)
    return prices.offers()


def _cpus(row: Record) -> float:
    if not (cpus := row.number("cpus")):
        raise row.fault("cpus", "cannot be used: every offer needs its number of CPUs")
    return cpus


def _listing(row: Record, provider: str) -> PricedItem:
    provider = " ".join(normalize("NFKC", provider).lower().split()).removesuffix(".")
    provider = _PROVIDERS.get(provider, provider)
    spelling = _SPELLINGS.get(provider, _Spelling())
    instance_type = spelling.instance_type(row.required_text("instance_type"))
    region = spelling.region(row.text("region") or "")
    if len(set(models := card_models(row, MAX_GPUS_PER_NODE))) > 1:
        raise row.fault("gpu_model" if row.raw("gpu_model") else "gpus", "names several models, and an offer has one")
    sizes_gib = card_sizes_gib(row, models)
    arch = (row.text("arch") or "").lower()
    return PricedItem(
        provider=provider,
        instance_type=instance_type,
        region=region,
        cpus=_cpus(row),
        memory_gib=row.number("memory_gib"),
        gpu_count=len(models),
        gpu_model=models[0] if models else "",
        gpu_vendor=(row.text("gpu_vendor") or "").lower(),
        gpu_memory_gib=(sizes_gib[0] or card_memory_gib(row, len(models))) if models else None,
        disk_gib=row.number("disk_gib"),
        arch=_ARCHES.get(arch, arch),
    )


def _is_spot(row: Record) -> bool:
    if isinstance(ticked := row.raw("spot"), bool):  # a workbook's TRUE or FALSE
        return ticked
    written = (row.text("spot") or "no").lower()
    if written not in _SPOT + _ON_DEMAND:
        fix = 'A spot price goes in a column "spot_usd_per_hour"'
        raise row.fault("spot", "is not yes or no", fix, "Say what the column is")
    return written in _SPOT


_PARTS: Sequence[Callable[[Record], object]] = (
    methodcaller("required_text", "instance_type"),
    _cpus,
    *(methodcaller("number", field) for field in ("memory_gib", "disk_gib", *_PRICES)),
    lambda row: card_sizes_gib(row, card_models(row, MAX_GPUS_PER_NODE)),
    *(methodcaller("text", field) for field in ("region", "zone", "gpu_vendor", "arch")),
    _is_spot,
)
