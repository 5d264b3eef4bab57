"""The tables of nodes and of machines."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import typer

from nyard.api import Api, Json
from nyard.commands.parameters import AsJson
from nyard.machines import state_text
from nyard.terminal import say_json, say_table, tell
from nyard.times import clock_text


def nodes(
    search: Annotated[str | None, typer.Argument(help="Words to look for, as on the Nodes page.")] = None,
    source: Annotated[str | None, typer.Option(help="Only this source's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List nodes, with what is free of their total."""
    found = Api().listing("/nodes", q=search, source=source)
    if as_json:
        say_json(found)
    elif found:
        headings = ["ID", "NAME", "SOURCE", "STATUS", "FREE CPUS", "FREE GIB", "FREE GPUS", "GPU MODEL", "USD/H"]
        say_table(headings, map(_node_row, found))
    else:
        tell("No nodes.")


def _node_row(node: Json) -> list[str]:
    marks = [mark for mark in ("simulated", "stale") if node[mark]]
    amounts = [
        f"{_figure(node['free'][name])}/{_figure(node['total'][name])}" if node["total"][name] else "-"
        for name in ("cpus", "memory_gib", "gpus")
    ]
    amounts[-1] += _limit(node["gpus"])
    models = ", ".join(dict.fromkeys(card["model"] for card in node["gpus"])) or "-"
    status, price = ", ".join([node["status"], *marks]), _price(node["usd_per_hour"])
    return [str(node["id"]), node["name"], node["source"], status, *amounts, models, price]


def _limit(cards: Sequence[Json]) -> str:
    """How many of the free GPUs are free only for a time, and the soonest that one is taken."""
    if not (limited := [card for card in cards if card["free_until"] or card["free_for_s"]]):
        return ""
    until = min((datetime.fromisoformat(it["free_until"]) for it in limited if it["free_until"]), default=None)
    limit = f"until {clock_text(until)}" if until else "for up to a day"
    return f" ({_figure(sum(card['free_share'] for card in limited))} {limit})"


def machines(
    owner: Annotated[str | None, typer.Option(help="This user's, instead of yours and those shared with you.")] = None,
    everyone: Annotated[bool, typer.Option("--everyone", help="Every user's.")] = False,
    ended: Annotated[bool, typer.Option("--ended", help="Deleted and failed ones too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List your machines."""
    api = Api()
    whose: list[Json] = [{"owner": owner}] if owner or everyone else [{"owner": "me"}, {"guest": "me"}]
    found = [it for query in whose for it in api.listing("/machines", alive=None if ended else True, **query)]
    if found or as_json:
        say_machines(found, as_json)
    else:
        tell("No machines.")


def say_machines(found: Sequence[Json], as_json: bool) -> None:
    if as_json:
        say_json(found)
    else:
        say_table(["NAME", "STATE", "OWNER", "NODE", "CPUS", "GIB", "GPUS", "ENDS", "ID"], map(_machine_row, found))


def _machine_row(machine: Json) -> list[str]:
    marks = [mark.replace("_", " ") for mark in ("in_doubt", "simulated") if machine[mark]]
    state = ", ".join([state_text(machine), *marks])
    node = machine["node"]["name"] if machine["node"] else "-"
    amounts = [_figure(machine["resources"].get(name) or None) for name in ("cpus", "memory_gib", "gpus")]
    ends = clock_text(datetime.fromisoformat(at)) if (at := machine["expires_at"]) else "-"
    return [machine["name"], state, machine["owner"], node, *amounts, ends, machine["id"]]


def _price(usd: float | None) -> str:
    """Under a dollar it keeps three figures, as on the pages, so that it never reads as free."""
    return f"{float(f'{usd:.3g}'):.8f}".rstrip("0").rstrip(".") if usd and usd < 1 else _figure(usd)


def _figure(amount: float | None) -> str:
    return "-" if amount is None else f"{round(amount, 3):.10g}"
