from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest
import time_machine

from dashboard.inventory.models import Source
from dashboard.inventory.sources import delete_source
from dashboard.operations.pruning import prune
from dashboard.samples import store
from dashboard.samples.models import Sample, Series
from dashboard.samples.present import machines_now
from dashboard.samples.recording import record_machines
from dashboard.samples.subjects import OWN, machine_subject
from scheduler_core.model.use import CardUse, MachineUse
from tests.fixtures import host

NOON = datetime(2030, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def machine(load):
    source = load("lab", host("a", 4))
    cards = [{"index": 2, "device_id": ""}]
    return SimpleNamespace(id=uuid4(), source_id=source.pk, node_id=source.nodes.get().pk, cards=cards)


def test_a_machines_use_is_known_until_it_is_stale(machine):
    use = MachineUse(1.5, None, (CardUse("", 90, 20, None, 250),))
    record_machines([(machine, use)], NOON)
    assert machines_now([machine.id], NOON + timedelta(minutes=1)) == {machine.id: use}
    assert machines_now([machine.id], NOON + timedelta(minutes=4)) == {}


def test_a_step_has_the_mean_of_what_was_known_and_a_silence_has_nothing(machine):
    for seconds, cpus in (0, 1), (20, None), (40, 2), (120, 0):
        record_machines([(machine, MachineUse(cpus))], NOON + timedelta(seconds=seconds))
    now = NOON.timestamp() + 130
    hour, day = (store.past(machine_subject(machine.id), store.SPANS[span], now) for span in ("hour", "day"))
    assert list(hour.values())[-3:] == [{OWN: [1.5, None]}, {}, {OWN: [0, None]}]
    assert list(day.values())[-2:] == [{}, {OWN: [1, None]}]


def test_samples_thin_out_with_age_and_go_after_a_month(machine):
    def kept(**age):
        with time_machine.travel(NOON + timedelta(**age)):
            prune()
        return sorted(set(Sample.objects.values_list("seconds", flat=True)))

    for hours in 0, 0.5, 8:
        record_machines([(machine, MachineUse(1))], NOON + timedelta(hours=hours))
    assert (kept(hours=1), kept(hours=9), kept(days=2)) == ([60, 1200, 28800], [1200, 28800], [28800])
    month = store.past(machine_subject(machine.id), store.SPANS["month"], (NOON + timedelta(days=2)).timestamp())
    assert sum(map(bool, month.values())) == 2
    assert (kept(days=32), Series.objects.count()) == ([], 0)


def test_a_clock_that_is_set_back_loses_no_present_figure(machine):
    for minutes, cpus in (0, 1), (1, 2), (0, 3), (1, 4):
        record_machines([(machine, MachineUse(cpus))], now := NOON + timedelta(minutes=minutes))
    assert machines_now([machine.id], now)[machine.id].cpus_used == 4


def test_samples_go_with_their_source_and_a_late_report_brings_none_back(machine):
    for minutes in 0, 1:
        record_machines([(machine, MachineUse(1))], NOON + timedelta(minutes=minutes))
    assert Sample.objects.exists()
    delete_source(Source.objects.get())
    record_machines([(machine, MachineUse(1))], NOON)
    assert (Series.objects.count(), Sample.objects.count()) == (0, 0)
