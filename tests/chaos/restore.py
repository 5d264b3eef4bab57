"""The fault of going back to an earlier backup, and what an admin then does to let the users carry on."""

import time
import uuid
from contextlib import suppress

from tests.chaos.kind import ask
from tests.chaos.provider import SLOWEST_CALL_SECONDS
from tests.rigs.waiting import until

LAUNCHES_SINCE_BACKUP = 10
SETTLE_SECONDS = 90


def restore(cluster, users, provider_port, launches):
    """Returns the attempts that it deleted, made or misjudged, and how many orphans there had to be."""

    def at_provider():
        return {one["id"] for one in ask(provider_port, "listing") if not one["is_late"]}

    until(lambda: users.kept <= users.seen_running, "the kept machines run")
    cluster.run("backup", backup := cluster.folder / f"backup_{uuid.uuid4().hex}")
    enough = min(len(users.launched) + LAUNCHES_SINCE_BACKUP, launches)
    until(lambda: cluster.restart_the_dead() or len(users.launched) >= enough, "more is launched")
    with users.turn:
        cluster.kill_all()
        time.sleep(10 * SLOWEST_CALL_SECONDS)  # for the calls that were on their way
        before = at_provider()
        cluster.go_back_to(backup)
        until(lambda: all(map(_is_settled, users.machines(alive=True))), "every machine has been looked at")
        records = {machine["id"]: machine for machine in users.machines()}
        unknown = before - {machine["attempt_id"] for machine in records.values() if machine["state"] == "running"}
        with suppress(AssertionError):
            until(lambda: unknown <= _orphans(users), "the orphans are listed", SETTLE_SECONDS)
        late = {one["id"] for one in ask(provider_port, "listing") if one["is_late"]}
        broken = [*(before ^ at_provider()), *(unknown ^ (_orphans(users) - late))]
        _clear_up(users, records)
    return broken, len(unknown)


def _is_settled(machine):
    return not machine["unchecked"] and (machine["state"] in ("running", "deleted") or machine["undecided"])


def _orphans(users):
    return {orphan["id"] for orphan in users.call("GET", "/sources/chaos/orphans", params={"limit": 1000})["items"]}


def _clear_up(users, records):
    users.forgotten |= set(users.launched) - records.keys()
    for key, machine in records.items():
        if machine["reason"] == "lost":
            users.deleted_unrecorded |= {key} & (users.deleted | users.exit_codes.keys())
        elif machine["state"] != "deleted" and (machine["undecided"] or key in users.deleted):
            users.cancelled.add(key)
            users.delete(key)
    users.deleted |= users.forgotten
    for orphan_id in _orphans(users):
        users.call("DELETE", f"/sources/chaos/orphans/{orphan_id}")
    until(lambda: not _orphans(users), "the orphans are gone")
