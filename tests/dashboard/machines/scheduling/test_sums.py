"""The database's sums of limits and spend, against a plain walk over every row."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
from django.apps import apps

from dashboard.accounts.models import Project
from dashboard.machines import runs
from dashboard.machines.changes import MachineChange, save_changes
from dashboard.machines.limit_uses import taken_by
from dashboard.machines.models import Launch, LimitUse, Machine, Run, Spend
from dashboard.machines.runs import HOUR, month_of
from dashboard.machines.scheduling.limits import planned_end
from dashboard.machines.scheduling.project_uses import Amendment, Counting, ProjectUses, sums_of
from scheduler_core.model.requests.scheduling import derive_scheduling

NOW = datetime(2030, 3, 30, 12, tzinfo=UTC)
NEVER = NOW + timedelta(days=9999)
STANDINGS = [
    *[(state, "all") for state in ("starting", "running", "running", "stopping", "deleting")],
    *[("waiting", holding) for holding in ("nothing", "nothing", "nothing", "disk", "reserved")],
    ("stopped", "disk"),
    ("deleted", "nothing"),
]


def some_time(rng, first_hour=1):
    return NOW + HOUR * rng.choice([first_hour, rng.randrange(first_hour, 60)]) - timedelta(minutes=rng.choice([0, 5]))


def shuffle(machine, rng):
    machine.state, machine.holding = rng.choice(STANDINGS)
    machine.has_run = machine.holding == "disk"
    machine.resources, machine.simulated = {"gpus": rng.choice([0, 0.1, 1, 4])}, rng.random() < 0.5
    machine.usd_per_hour, machine.first_ran_at = rng.choice([None, 0, 0.3, 7]), NOW - HOUR if machine.has_run else None
    machine.expires_at, machine.planned_end = (rng.choice([None, some_time(rng, -1)]) for _ in range(2))
    machine.expected_at, machine.starts_at = rng.choice([None, some_time(rng)]), None
    if machine.holding == "nothing" and rng.random() < 0.3:
        machine.starts_at = some_time(rng)
        machine.expires_at = machine.starts_at + HOUR * rng.randrange(1, 30)


def new_machine(rng, owners, projects):
    asked = rng.choice([{}, {"max_run_duration": 7200}, {"max_run_duration": 400_000}, {"preemptible": True}])
    whose = {"owner": rng.choice(owners), "project": rng.choice(projects), "together": rng.random() < 0.8}
    launch = Launch.objects.create(document={"scheduling": asked}, owner_was_admin=False, has_own_key=False, **whose)
    scheduling = derive_scheduling(launch.request).model_dump(mode="json")
    machine = Machine(launch=launch, number=1, name=f"m{rng.randrange(30)}", scheduling=scheduling)
    shuffle(machine, rng)
    return machine


def plain_use(machine, counting):
    """Its price, start and end."""
    price, limit = machine.usd_per_hour or 0, machine.rules.run_limit
    if machine.state in ("stopped", "deleted"):
        return None
    if machine.holding in ("all", "reserved"):
        if price and machine.state not in ("stopping", "deleting"):
            return price, NOW, machine.expires_at or (NOW + limit if limit else NEVER)
        return 0, NOW, machine.expires_at or machine.planned_end or NEVER
    if machine.is_booked:
        return price, machine.starts_at, machine.expires_at
    if machine.launch.together and counting.queue:
        return 0, NOW, NOW
    if machine.launch.together and counting.promises and machine.expected_at and not machine.scheduling["preemptible"]:
        return 0, machine.expected_at, planned_end(machine, machine.expected_at) or NEVER
    return None


def plain_peak(machines, counting, start, end):
    uses = {one: use for one in machines if (use := plain_use(one, counting))}
    if start:
        uses = {one: use for one, use in uses.items() if not NOW - timedelta(minutes=15) < use[2] <= NOW}
    first = start or NOW

    def holders(at):
        return [one for one, (_, since, until) in uses.items() if since <= at and (at == NOW or at < until)]

    moments = [first, *sorted(since for _, since, _ in uses.values() if first < since < end)]
    at = max(moments, key=lambda at: round(sum(one.resources["gpus"] for one in holders(at)), 6))
    return at, holders(at)


def summed(pairs):
    sums = Counter()
    for key, amount in pairs:
        sums[key] += amount
    return {key: round(amount, 4) for key, amount in sums.items() if abs(amount) > 1e-6}


@pytest.mark.parametrize("seed", range(4))
def test_a_projects_sums_are_those_of_its_machines(member, admin, seed):
    rng, project = random.Random(seed), Project.objects.create(name="ours", max_lifetime_seconds=seed * 50_000 or None)
    machines = [new_machine(rng, [member, admin], [project, project, Project.default()]) for _ in range(60)]
    save_changes([MachineChange(one, NOW) for one in machines])
    stored = sorted(LimitUse.objects.values_list())
    LimitUse.objects.all().delete()
    import_module("dashboard.machines.migrations.0019_limit_uses_of_earlier_machines").add_limit_uses(apps, None)
    assert sorted(LimitUse.objects.values_list()) == stored
    gpus, promised = sums_of([project, Project.default()], NOW)[project.pk]
    _, holders = plain_peak([one for one in machines if one.launch.project == project], Counting(), None, NOW)
    assert summed(gpus.items()) == summed((one.launch.owner_id, one.resources["gpus"]) for one in holders)
    assert promised == pytest.approx(
        ProjectUses(project, NOW).promised_usd(NOW.timestamp(), month_of(NOW)[1].timestamp())
    )
    changes = [MachineChange(one, NOW) for one in rng.sample(machines, 30)]
    for change in changes:
        shuffle(change.machine, rng)
    save_changes(changes[:20])
    uses = ProjectUses(project, NOW)
    for change in changes[20:]:
        uses.amend(change.machine.id, Amendment(change.machine.name, change.taken_before, taken_by(change.machine)))

    for _ in range(25):
        asking, counting = rng.choice(machines), Counting(rng.random() < 0.4, rng.random() < 0.7)
        others = [one for one in machines if one != asking and one.launch.project == project]
        without, start = [Amendment(asking.name, taken_by(asking), None)], rng.choice([None, NOW, some_time(rng)])
        end = (start or NOW) + HOUR * rng.choice([1, 20, 999])
        span = start and start.timestamp(), end.timestamp()

        at, holders = plain_peak(others, counting, start, end)
        by_owner = summed((one.launch.owner_id, one.resources["gpus"]) for one in holders)
        assert uses.peak(*span, counting, without) == (by_owner, at.timestamp())
        limit = sum(by_owner.values()) - 0.01
        assert uses.peak(*span, counting, without, harmless_gpus=limit) == (by_owner, at.timestamp())

        at, holders = plain_peak([one for one in others if one.launch.owner == member], counting, start, end)
        assert uses.peak(*span, counting, without, member.pk).at == at.timestamp()
        named = uses.gpus_by_name(member.pk, at.timestamp(), bool(start), counting, without)
        assert summed(named.items()) == summed((one.name, one.resources["gpus"]) for one in holders)

        first, horizon = month_of(start or NOW)
        since, priced = max(first, NOW), {one: use for one in others if (use := plain_use(one, counting))}
        usd = {one: p * max((min(b, horizon) - max(a, since)) / HOUR, 0) for one, (p, a, b) in priced.items()}
        span = since.timestamp(), horizon.timestamp()
        assert summed(uses.promised_usd(*span, without).items()) == summed((it.simulated, usd[it]) for it in usd)
        assert summed(uses.usd_by_name(*span, without).items()) == summed((it.name, usd[it]) for it in usd)


def test_spend_is_the_same_before_and_after_runs_are_summed(member, admin, monkeypatch):
    rng, project, first = random.Random(1), Project.default(), month_of(NOW)[0]
    save_changes([MachineChange(machine := new_machine(rng, [member], [project]), NOW)])
    for _ in range(130):
        began = NOW - timedelta(days=rng.uniform(0, 70))
        ended = min(began + timedelta(days=rng.uniform(0, 40)), NOW) if rng.random() < 0.9 else None
        facts = {"simulated": rng.random() < 0.5, "usd_per_hour": rng.choice([None, 0.5, 3]), "ended_at": ended}
        machine.runs.create(owner=member if ended else admin, project=project, gpus=1, began_at=began, **facts)

    def is_right():
        hours = {run: max(((run.ended_at or NOW) - max(run.began_at, first)) / HOUR, 0) for run in Run.objects.all()}
        plain = summed((run.simulated, (run.usd_per_hour or 0) * hours[run]) for run in hours)
        spenders = {run.owner_id for run in hours if run.usd_per_hour and hours[run]}
        found = runs.spent_by([project], first, NOW)[project], runs.spender_ids(project, first)
        return found == (pytest.approx(plain, abs=1e-3), spenders)

    assert is_right()
    monkeypatch.setattr(runs, "MOST_SUMMED", 70)
    runs.sum_ended_runs()
    assert (Run.objects.filter(summed=True).count(), Spend.objects.exists(), is_right()) == (70, True, True)
    Run.objects.filter(simulated=True, usd_per_hour=3).delete()
    runs.forget_simulated_sums()
    assert is_right()
