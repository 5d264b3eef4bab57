from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest

from dashboard.samples import store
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
