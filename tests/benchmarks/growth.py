"""How cost grows with machines, the queue and history: python -m tests.benchmarks.growth [MACHINES]

Requests go through Django's test client, and the background work that each causes is done in line. A figure is the CPU
time of this process and, with TEST_DATABASE=postgres, of the database's process that serves it.
"""

import os
import statistics
import sys
import time
from copy import copy
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.conf import settings  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.test import Client  # noqa: E402
from django.utils import timezone  # noqa: E402

from dashboard.accounts.first_users import ensure_user  # noqa: E402
from dashboard.accounts.models import Project  # noqa: E402
from dashboard.accounts.tokens import make_token  # noqa: E402
from dashboard.base.bulk import insert_many  # noqa: E402
from dashboard.base.transactions import writing  # noqa: E402
from dashboard.inventory.importing import import_nodes  # noqa: E402
from dashboard.inventory.revisions import changing_fleet, fleet_state  # noqa: E402
from dashboard.machines.actions.launch import LaunchRequest, launch  # noqa: E402
from dashboard.machines.changes import MachineChange, save_changes  # noqa: E402
from dashboard.machines.models import Machine, Run  # noqa: E402
from dashboard.machines.reconciling.budgets import enforce_budgets  # noqa: E402
from dashboard.machines.reconciling.reconcile import reconcile  # noqa: E402
from dashboard.machines.scheduling.limits import standings_of  # noqa: E402
from dashboard.machines.scheduling.queue import admit_waiting, admit_when_changed  # noqa: E402
from dashboard.teams.projects.changes import change_project  # noqa: E402
from scheduler_core.lifecycle.states import State  # noqa: E402
from scheduler_core.model.source import Inventory  # noqa: E402
from tests.clients import ApiClient  # noqa: E402
from tests.fixtures import host  # noqa: E402

RUNS = 9
NO_LIMITS = {"max_gpus": None, "max_gpus_per_member": None, "monthly_budget_usd": None}


def cpu_ms(work):
    """The median of RUNS, after one that loads what later ones find ready."""
    files = []
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # as autovacuum would have by now
            files.append(Path(f"/proc/{connection.connection.info.backend_pid}/schedstat"))

    def once():
        before = time.process_time() + sum(int(file.read_text().split()[0]) for file in files) / 1e9
        work()
        return time.process_time() + sum(int(file.read_text().split()[0]) for file in files) / 1e9 - before

    return 1000 * statistics.median([once() for _ in range(1 + RUNS)][1:])


def request_on(source, **resources):
    placed = {"filters": {"sources": [source]}} if source else {}
    return {"resources": {"gpus": 1, **resources}, "scheduling": {"max_run_duration": "1d"}, **placed}


def add_source(name, nodes, **fields):
    import_nodes(name, Inventory([host(f"{name}{at}", 8, "L4", **fields) for at in range(nodes)]), simulate=True)


class Team:
    def __init__(self):
        self.admin = ensure_user("admin", "admin")
        self.members = [ensure_user(f"member{number}", "member") for number in range(20)]
        self.api, self.browser = ApiClient(make_token(self.admin, "bench")), Client()
        self.browser.force_login(self.admin)

    def fill(self, source, count):
        """With running machines that each end at another time."""
        for number in range(count // 50):
            machines = launch(self.members[number % 20], LaunchRequest(request_on(source), count=50))
            with changing_fleet() as state:
                changes = [MachineChange(machine) for machine in machines]
                for change in changes:
                    ends_at = change.now + timedelta(days=1)
                    change.move_to(change.machine.progress.to(State.RUNNING, change.now, expires_at=ends_at))
                    change.machine.has_run, change.machine.due_at = True, ends_at
                save_changes(changes, state)

    def queue(self, requests):
        for number, request in enumerate(requests):
            launch(self.members[number % 20], LaunchRequest(request, wait=True))

    def empty_the_queue(self):
        with changing_fleet() as state:
            changes = [MachineChange(machine) for machine in Machine.objects.waiting()]
            for change in changes:
                change.move_to(change.machine.progress.to(State.DELETED, change.now))
            save_changes(changes, state)

    def launch_and_delete(self, source):
        [machine] = self.api.post("/machines", json=request_on(source)).json()["items"]
        self._reach(machine["id"], State.RUNNING)
        self.api.delete(f"/machines/{machine['id']}")
        self._reach(machine["id"], State.DELETED)

    def _reach(self, machine_id, state):
        """The queue is asked after every change to the fleet, which is more often than a server does."""
        admit_when_changed()
        while not Machine.objects.filter(pk=machine_id, state=state).exists():
            before = fleet_state().revision
            reconcile(machine_id)
            for _ in range(fleet_state().revision - before):
                admit_when_changed()

    def look_at(self, path):
        assert self.browser.get(path).status_code == 200


def report(title, before, after):
    print(f"{title}: {before:.1f} and {after:.1f} ms, {after / before:.1f} times", flush=True)


def beside_a_queue(team, most):
    running, waiting = most * 8 // 100, most // 10
    add_source("busy", running // 8, usd_per_hour=8)
    add_source("other", 2)
    team.fill("busy", running)

    def compare(title, prepare):
        alone = cpu_ms(lambda: team.launch_and_delete("other"))
        prepare()
        admit_waiting(), admit_waiting()
        count = Machine.objects.waiting().count()
        report(
            f"A launch and delete elsewhere, alone and {title}", alone, cpu_ms(lambda: team.launch_and_delete("other"))
        )
        began = time.process_time()
        admit_waiting()
        whole_ms = 1000 * (time.process_time() - began)
        print(f"  A quiet recheck: {cpu_ms(admit_when_changed):.1f} ms. A whole pass: {whole_ms:.0f} ms of ours")
        assert Machine.objects.waiting().count() == count > 0
        team.empty_the_queue()
        change_project("default", NO_LIMITS, None)

    def spend_the_budget():
        team.queue(request_on("busy", memory_gib=1 + number) for number in range(waiting // 10))
        standing = standings_of([Project.default()], timezone.now())[Project.default()]
        change_project("default", {"monthly_budget_usd": standing.spent_usd + standing.promised_usd}, None)

    def long_queries():
        """They name no source, and mix what never changes with what does."""
        for number in range(4):
            terms = [["and", ["=", "$host", f"busy{at}"], [">=", "$free_ram_mb", number]] for at in range(48)]
            yield request_on(None) | {"hints": {"queries": ["or", *terms]}}

    different = [request_on("busy", memory_gib=1 + number / 10) for number in range(waiting)]
    compare(f"with {waiting:,} different requests waiting", lambda: team.queue(different))
    compare(f"with a spent budget, {running:,} running and {waiting // 10:,} waiting", spend_the_budget)
    add_source("lab", most, usd_per_hour=8)
    compare(f"with four queries of 481 terms waiting on {most:,} nodes", lambda: team.queue(long_queries()))


def under_limits(team, most):
    works = {
        "A launch and delete": lambda: team.launch_and_delete("lab"),
        "The overview": lambda: team.look_at("/"),
        "Projects": lambda: team.look_at("/projects/"),
    }
    costs = []
    for count in (most // 10, most):
        team.fill("lab", count - Machine.objects.alive().count())
        change_project("default", {"max_gpus": 2 * most, "max_gpus_per_member": most, "monthly_budget_usd": 1e8}, None)
        costs.append({title: cpu_ms(work) for title, work in works.items()})
        change_project("default", NO_LIMITS, None)
    for title in works:
        report(f"{title} under limits, at {most // 10:,} and {most:,} machines", *(cost[title] for cost in costs))


def with_history(team, ended):
    change_project("default", {"monthly_budget_usd": 1e8}, None)
    team.queue([request_on("busy")])
    admit_waiting(), admit_waiting()
    works = {"A quiet recheck": admit_when_changed, "The budget's pass": enforce_budgets}
    before = {title: cpu_ms(work) for title, work in works.items()}
    run = Run.objects.exclude(ended_at=None).filter(usd_per_hour__gt=0).select_related("machine").first()
    run.summed = False
    for _ in range(ended // 1000):
        machines, runs = [copy(run.machine) for _ in range(1000)], [copy(run) for _ in range(1000)]
        for machine, its_run in zip(machines, runs, strict=True):
            machine.id = its_run.machine_id = uuid4()
            machine.attempt_id = None
        with writing():
            insert_many(machines), insert_many(runs)
    for title, work in works.items():
        report(f"{title}, without and with {ended:,} ended machines", before[title], cpu_ms(work))


def main(most):
    settings.ALLOWED_HOSTS.append("testserver")
    call_command("migrate", verbosity=0)
    team = Team()
    beside_a_queue(team, most)
    under_limits(team, most)
    with_history(team, 10 * most)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
