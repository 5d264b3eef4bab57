"""What a month of use costs to keep and to draw: python -m tests.benchmarks.samples

125 hosts have 8 cards each, and every card a machine. TEST_DATABASE=postgres runs it on a private PostgreSQL.
Only a step's mean is stored, so one measurement in each step that is kept fills the store as one every 15 s would.
"""

import os
import random
import statistics
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import django
import time_machine

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402

from dashboard.accounts.first_users import ensure_user  # noqa: E402
from dashboard.inventory.importing import import_nodes  # noqa: E402
from dashboard.inventory.sources import delete_source  # noqa: E402
from dashboard.live.registry import FRAGMENTS  # noqa: E402
from dashboard.operations.pruning import prune  # noqa: E402
from dashboard.samples.models import Sample  # noqa: E402
from dashboard.samples.recording import record_cards, record_machines  # noqa: E402
from dashboard.samples.store import SPANS  # noqa: E402
from scheduler_core.model.node import Gpu, Node  # noqa: E402
from scheduler_core.model.source import Inventory  # noqa: E402
from scheduler_core.model.use import CardProcesses, CardUse, MachineUse  # noqa: E402

HOSTS, CARDS = 125, 8
# By then a fifth of the rows are dead, which starts autovacuum. It cannot keep up with a month that lasts minutes.
READINGS_PER_VACUUM = 20
END = datetime(2030, 3, 1, tzinfo=UTC)
dice = random.Random(1)


def moments():
    """Each span with an hour to spare, which is how long samples can wait to be pruned."""
    ages = {age for seconds, step in SPANS.values() for age in range(0, seconds + step + 3600, step)}
    return [END - timedelta(seconds=age) for age in sorted(ages, reverse=True)]


def card_use(gpu):
    figures = (round(dice.uniform(0, top), 2) for top in (100, 80, 90, 700))
    return CardUse(gpu.device_id, *figures, (CardProcesses(str(uuid4()), 1, 20.5),))


def database_mb():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()")
        else:
            cursor.execute("SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0] / 1e6


def cpu_ms(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return 1000 * (time.process_time() - began)


def main():
    call_command("migrate", verbosity=0)
    nodes = [
        Node(f"n{number}", 128, 1024, gpus=tuple(Gpu("H100", "NVIDIA", 80, f"GPU-{uuid4()}") for _ in range(CARDS)))
        for number in range(HOSTS)
    ]
    source, user = import_nodes("fleet", Inventory(nodes), simulate=False), ensure_user("member", "member")
    ids = dict(source.nodes.values_list("name", "pk"))
    cards = [
        (ids[node.name], {"index": i, "device_id": gpu.device_id}) for node in nodes for i, gpu in enumerate(node.gpus)
    ]
    machines = [SimpleNamespace(id=uuid4(), source_id=source.pk, node_id=pk, cards=[card]) for pk, card in cards]
    empty_mb, of_cards, of_machines = database_mb(), [], []
    for number, now in enumerate(moments(), 1):
        readings = {node.name: list(map(card_use, node.gpus)) for node in nodes}
        of_cards.append(cpu_ms(record_cards, source, readings, now))
        uses = [(machine, MachineUse(dice.uniform(0, 16), dice.uniform(0, 128))) for machine in machines]
        of_machines.append(cpu_ms(record_machines, uses, now))
        if now.minute == 0 and now != END:
            with time_machine.travel(now):
                prune()
        if connection.vendor == "postgresql" and number % READINGS_PER_VACUUM == 0:
            connection.cursor().execute("VACUUM")
    print(f"A month of {len(cards):,} cards, on {connection.vendor}: {database_mb() - empty_mb:.0f} MB", end=" ")
    print(f"in {Sample.objects.count():,} samples")
    print(f"Storing a reading of all cards: {statistics.median(of_cards):.0f} ms of CPU")
    print(f"Storing the use of all machines: {statistics.median(of_machines):.0f} ms")
    with time_machine.travel(END):
        for period in SPANS:
            times = [
                cpu_ms(FRAGMENTS["node-chart"].render, user, f"id={pk}&period={period}", "") for pk in ids.values()
            ]
            print(f"A node's chart of the last {period}: {statistics.median(times):.1f} ms")
    began = time.perf_counter()
    delete_source(source)
    print(f"Deleting the source: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
