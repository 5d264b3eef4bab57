from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from dashboard.inventory.models import Source
from dashboard.search.history import (
    DAY,
    HOUR,
    SNAPSHOT_SECONDS,
    Level,
    levels_since,
    make_up_history,
    take_snapshots,
    thin_snapshots,
)
from dashboard.search.models import Snapshot
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import Workload
from tests.fixtures import host

NOON = datetime(2030, 3, 1, 12, tzinfo=UTC)


def busy(name, gpus, held, **fields):
    return host(name, gpus, workloads=(Workload(f"on-{name}", cpus=8, memory_gib=16, gpus=held),), **fields)


def read(seconds=SNAPSHOT_SECONDS, labels=(), since=NOON):
    return levels_since(since, seconds, Source.objects.all(), labels)


def test_a_source_gets_one_snapshot_in_five_minutes(load):
    load("lab", busy("a", 8, 3), host("b", 2, status="down"))
    for minutes in (0, 1, 4, 5):
        take_snapshots(NOON + timedelta(minutes=minutes))
    level = Level(others=3, obtainable=5, offline=2, cpus_used=8, cpus_total=64, memory_used_gib=16)
    assert read() == dict.fromkeys([NOON, NOON + timedelta(minutes=5)], level._replace(memory_total_gib=256))


def test_sources_add_up_and_a_label_selects_its_own_rows(load):
    load("lab", busy("a", 8, 3), host("plain"))
    load("annex", busy("b", 4, 4, model="H100"))
    take_snapshots(NOON)
    assert read()[NOON].others == 7
    assert read(labels=["H100 80 GB"])[NOON].others == 4
    assert (read(labels=[""])[NOON].gpus, read(labels=[""])[NOON].cpus_total) == (0, 32)


def test_time_with_the_server_off_has_no_level(load):
    load("lab", host("a", 1))
    for hours in (0, 3):
        take_snapshots(NOON + timedelta(hours=hours))
    assert list(read(HOUR)) == [NOON, NOON + timedelta(hours=3)]


def test_old_snapshots_become_hourly_then_daily_averages_and_then_go(load):
    for minutes, held in ((0, 2), (5, 4), (60, 7)):
        load("lab", busy("a", 8, held))
        take_snapshots(NOON + timedelta(minutes=minutes))

    def kept(after):
        thin_snapshots(NOON + after)
        return [(it.seconds, Level(*it.rows["A100 80 GB"]).others) for it in Snapshot.objects.order_by("at")]

    assert kept(timedelta(hours=23)) == [(300, 2), (300, 4), (300, 7)]
    assert kept(timedelta(days=2)) == [(HOUR, 3), (HOUR, 7)]
    assert kept(timedelta(days=40)) == [(DAY, 5)]
    assert kept(timedelta(days=402)) == []


def test_history_goes_with_its_source(load, api_as, admin):
    load("lab", host("a"))
    take_snapshots(NOON)
    assert api_as(admin).delete("/sources/lab").status_code < 300
    assert not Snapshot.objects.exists()


def test_a_made_up_week_has_no_gap_and_never_exceeds_capacity(load):
    load("demo", busy("a", 8, 4))
    make_up_history(Source.objects.get(), lambda hours_ago, label: 10 if hours_ago > 48 else 0.5)
    levels = list(read(HOUR, since=timezone.now() - timedelta(days=30)).values())
    assert len(levels) == 7 * 24 + 1
    assert {level.gpus for level in levels} == {8}
    assert (levels[0].others, levels[0].cpus_used, levels[-1].others) == (8, 32, 2)


def test_a_real_source_gets_no_made_up_history(load):
    load("lab", host("a"), simulate=False)
    with pytest.raises(InvalidInput, match="not simulated"):
        make_up_history(Source.objects.get(), lambda hours_ago, label: 1)
