"""Finding a machine by its name or id, and waiting for it."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from nyard.api import Api, Json, polls
from nyard.failures import Failure
from nyard.terminal import one_line, progress, tell
from nyard.times import clock_text, with_clocks

ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")  # safe in a shell, a host name and a file name
PASSING_STATES = ("waiting", "starting", "stopping", "deleting")


def find_machine(api: Api, name_or_id: str, *, or_as_guest: bool = False, or_ended: bool = False) -> Json:
    """A name never means just anybody's machine, or an admin's slip could delete a colleague's."""
    if ID.fullmatch(name_or_id.lower()):
        return api.call("GET", f"/machines/{name_or_id.lower()}")
    if not name_or_id.strip():
        raise Failure("The machine's name is empty.")
    found = api.listing("/machines", name=name_or_id, owner="me", alive=True)
    if not found and or_as_guest:
        found = api.listing("/machines", name=name_or_id, guest="me", alive=True)
        if len(found) == 1:
            tell(one_line(f"{found[0]['name']} is a machine of {found[0]['owner']}."))
    if not found and or_ended:
        found = api.listing("/machines", name=name_or_id, owner="me")
    if not found:
        raise Failure(f"You have no machine named {name_or_id}. nyard list shows yours.")
    if len(found) > 1:
        lines = (one_line(f"{it['id']} {it['state']}, {it['owner']}, from {it['created_at'][:16]}") for it in found)
        raise Failure("\n  ".join([f"{len(found)} machines are named {name_or_id}. Give one's id:", *lines]))
    return found[0]


def settled(api: Api, machines: Sequence[Json]) -> list[Json]:
    """The same machines, once none is on its way from one state to another. Nobody waits for next week's booking."""
    done = []
    with progress() as show:
        for machine in machines:
            for _ in polls():
                if machine["state"] not in PASSING_STATES or booked_from(machine):
                    break
                show(standing(machine))
                machine = api.call("GET", f"/machines/{machine['id']}")
            done.append(machine)
    return done


def booked_from(machine: Json) -> datetime | None:
    """The start of a booking, while that lies ahead."""
    if machine["state"] != "waiting" or not machine["starts_at"]:
        return None
    return start if (start := datetime.fromisoformat(machine["starts_at"])) > datetime.now(UTC) else None


def state_text(machine: Json) -> str:
    return f"booked from {clock_text(start)}" if (start := booked_from(machine)) else str(machine["state"])


def standing(machine: Json) -> str:
    verb = "has" if machine["state"] == "failed" else "is"
    return one_line(f"{machine['name']} {verb} {state_text(machine)}. {with_clocks(machine['message'])}")
