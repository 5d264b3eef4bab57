"""What the timeline and "free until" cost on a large fleet: python -m tests.benchmarks.timeline

10,000 nodes have 8 cards each. A node in the plan has one machine with an end, and two bookings.
"""

import os
import statistics
import time
from datetime import UTC, datetime
from uuid import uuid4

import django
import time_machine

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.core.management import call_command  # noqa: E402

from dashboard.accounts.first_users import ensure_user  # noqa: E402
from dashboard.inventory import claims, holds  # noqa: E402
from dashboard.inventory.importing import import_nodes  # noqa: E402
from dashboard.inventory.models import Claim  # noqa: E402
from dashboard.inventory.revisions import changing_fleet  # noqa: E402
from dashboard.live.registry import FRAGMENTS  # noqa: E402
from scheduler_core.model.durations import DAY  # noqa: E402
from scheduler_core.model.node import Gpu, Hold, Node  # noqa: E402
from scheduler_core.model.source import Inventory  # noqa: E402

NODES, IN_THE_PLAN, RUNS = 10_000, (0, 100, 1000), 5
NOW = datetime(2030, 3, 1, tzinfo=UTC).timestamp()
PARTS = {"plan-nodes": "A page of the timeline", "plan-chart": "Its chart", "node-table": "A page of Nodes"}
AMOUNTS = {"owner": "member", "name": "train", "cpus": 8, "memory_gib": 64, "disk_gib": 0, "gpus": 4}


def plan_on(node_ids):
    with changing_fleet() as state:
        running = [Claim(uuid4(), at, cards=[0, 1, 2, 3], ends_at=NOW + DAY + at, **AMOUNTS) for at in node_ids]
        claims.hold(state, running)
        for days, cards in ((2, (0, 1, 2, 3)), (3, (4, 5, 6, 7))):
            starts = {at: NOW + days * DAY + 60 * at for at in node_ids}
            booked = [
                (at, Hold(str(uuid4()), "booked", start, start + DAY, cards=cards, **AMOUNTS))
                for at, start in starts.items()
            ]
            holds.keep(state, booked)


def cpu_ms(name, user, clock):
    clock.shift(1)
    began = time.process_time()
    FRAGMENTS[name].render(user, "", "")
    return 1000 * (time.process_time() - began)


def main():
    call_command("migrate", verbosity=0)
    with time_machine.travel(NOW, tick=False) as clock:
        nodes = [Node(f"n{number}", 128, 1024, gpus=(Gpu("H100", "NVIDIA", 80),) * 8) for number in range(NODES)]
        source, user = import_nodes("fleet", Inventory(nodes), simulate=True), ensure_user("member", "member")
        ids, planned = list(source.nodes.values_list("pk", flat=True)), 0
        for count in IN_THE_PLAN:
            plan_on(ids[planned:count])
            planned = count
            for name, title in PARTS.items():
                first, *rest = (cpu_ms(name, user, clock) for _ in range(1 + RUNS))
                cost = f"{statistics.median(rest):.0f} ms of CPU, and {first:.0f} the first time"
                print(f"{title}, with {count:,} of {NODES:,} nodes in the plan: {cost}")


if __name__ == "__main__":
    main()
