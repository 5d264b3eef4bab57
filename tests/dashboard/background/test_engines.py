"""The embedded engine, and Celery on a real Redis, keep the same promises."""

import queue
import threading
import time
from dataclasses import dataclass, replace

import pytest
from celery.contrib.testing.worker import start_worker
from django.core.management import CommandError, call_command
from django.test import override_settings
from django.utils import timezone

from dashboard.background import broker
from dashboard.background.dispatching import dispatch
from dashboard.background.embedded import Embedded
from dashboard.background.memory import PREFIX, Memory, redis
from dashboard.background.registry import TASKS, Queue, Task, Work
from dashboard.background.runner import Runner
from dashboard.machines.reconciling.measuring import LastMeasurement, Tally
from scheduler_core.model.use import CardUse
from scheduler_core.providers.protocol import Meter
from tests.rigs.redis_server import Redis

pytestmark = pytest.mark.django_db(transaction=True)


@dataclass
class Trial:
    ran: queue.Queue
    unstall: threading.Event

    def run(self, key):
        self.ran.put(key)
        if key.startswith("slow"):
            self.unstall.wait(60)
        return Work("second", delay_seconds=0.05) if key == "first" else None

    def next(self, count=1):
        return sorted(self.ran.get(timeout=60) for _ in range(count))


TRIAL = Trial(queue.Queue(), threading.Event())
TASK = Task("trial", Queue.MACHINES, TRIAL.run, list)


@pytest.fixture(scope="module")
def redis_url():
    with Redis() as server:
        broker.app.conf.broker_url = server.url
        broker.declare(TASK)
        yield server.url


@pytest.fixture(scope="module")
def celery(redis_url):
    with override_settings(COMPUTER="gpu-1"):
        broker.BROKER.become_worker("trial", 64)
    with start_worker(broker.app, 64, "threads", perform_ping_check=False, shutdown_timeout=60):
        yield


@pytest.fixture
def with_redis(redis_url, settings):
    settings.REDIS_URL = redis_url
    broker.BROKER.start_over()


@pytest.fixture(params=["embedded", "celery"])
def engine(request, settings):
    settings.COMPUTER = "gpu-1"
    TRIAL.unstall.clear()
    if request.param == "celery":
        request.getfixturevalue("with_redis")
        request.getfixturevalue("celery")
    engine = broker.BROKER if request.param == "celery" else Embedded(hears_doorbell=False)
    yield engine
    TRIAL.unstall.set()
    if request.param == "embedded":
        engine.stop()


def test_a_run_books_the_next(engine):
    engine.book(TASK, [Work("first")])
    assert TRIAL.next(2) == ["first", "second"]


def test_many_bookings_are_one_run_at_the_earliest_time(engine):
    engine.book(TASK, [Work("once", delay_seconds=seconds) for seconds in (600, 0.3, 0.4, 0.5)])
    engine.book(TASK, [Work("then", delay_seconds=0.7)])
    assert TRIAL.next(2) == ["once", "then"]


def test_a_slow_source_takes_only_its_share_and_its_other_work_follows(engine):
    slow = [f"slow-{number}" for number in range(7)]
    engine.book(TASK, [Work(key, "far") for key in slow])
    first = TRIAL.next(4)
    engine.book(TASK, [Work("quick", "near")])
    assert TRIAL.next() == ["quick"]
    TRIAL.unstall.set()
    assert sorted(first + TRIAL.next(3)) == slow


def test_the_sweep_repeats_nothing_that_is_booked_or_under_way(engine):
    engine.book(TASK, [Work("slow", "far"), Work("booked", delay_seconds=600)])
    assert TRIAL.next() == ["slow"]
    engine.book_forgotten(TASK, [Work("slow", "far"), Work("booked"), Work("forgotten")])
    assert TRIAL.next() == ["forgotten"]
    TRIAL.unstall.set()
    engine.book(TASK, [Work("last", "far", delay_seconds=0.2)])
    assert TRIAL.next() == ["last"]


def test_another_computers_work_is_left_to_it(engine):
    engine.book(TASK, [Work("theirs", computer="gpu-2"), Work("ours", delay_seconds=0.1)])
    assert TRIAL.next() == ["ours"]
    assert engine is not broker.BROKER or redis().llen(f"{PREFIX}computer.gpu-2") == 1


def test_one_worker_sweeps_at_a_time_and_a_large_batch_brings_that_forward(with_redis):
    one, other = broker.Broker(), broker.Broker()
    assert one.tick()
    redis().persist(broker.SWEEP)  # however slowly this test runs
    assert [other.tick(), one.tick()] == [False, False]
    one.book(TASK, [Work(number, computer="gpu-3") for number in range(100)])
    assert (redis().llen(f"{PREFIX}computer.gpu-3"), other.tick()) == (broker.MOST_AT_ONCE, True)


def test_the_sweep_sends_the_rest_of_a_large_batch_even_if_it_was_booked_for_later(with_redis):
    works = [Work(number, computer="gpu-5") for number in range(broker.MOST_AT_ONCE + 1)]
    broker.BROKER.book(TASK, [replace(works[-1], delay_seconds=600)])
    broker.BROKER.book(TASK, works)
    broker.BROKER.book_forgotten(TASK, works)
    assert redis().zcount(broker.BOOKED, 0, time.time()) == len(works)


def test_what_a_worker_had_booked_is_sent_again_as_soon_as_it_stops(with_redis):
    work = Work("kept", computer="gpu-6", delay_seconds=600)
    broker.BROKER.book(TASK, [work])
    runner = Runner(works=True)
    runner.tasks[broker.BROKER] = runner.tasks[runner.embedded] = []
    runner.start(), runner.stop()
    assert broker.Broker().tick()
    broker.BROKER.book_forgotten(TASK, [work])
    assert redis().llen(f"{PREFIX}computer.gpu-6") == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--concurrency", "15"], "at least 16"), (["--queues", "machine"], "one or more of machines, readings")],
)
def test_a_worker_refuses_what_cannot_work(words, cause):
    with pytest.raises(CommandError, match=cause):
        call_command("worker", *words)


def test_a_queue_without_a_worker_stops_growing_and_a_long_line_hides_no_other_source(with_redis, monkeypatch):
    monkeypatch.setattr(broker, "MOST_IN_QUEUE", 3)
    works = [Work(number, "a" if number < 9 else "b", "gpu-4") for number in range(10)]
    broker.BROKER.book_forgotten(TASK, works)
    assert sorted(redis().zrange(broker.BOOKED, 0, -1)) == [b"trial:0", b"trial:1", b"trial:9"]
    broker.BROKER.book_forgotten(TASK, works)
    assert redis().llen(f"{PREFIX}computer.gpu-4") == 3


def test_a_request_does_not_fail_with_redis(settings, caplog):
    with Redis() as server:
        settings.REDIS_URL = server.url
    broker.Broker().book(TASK, [Work("lost")])
    assert "The sweep will find it" in caplog.text or "Redis cannot be used" in caplog.text


def test_a_measurement_comes_back_whole_from_redis(with_redis):
    now = timezone.now()
    meter = Meter(1.5, cards=(CardUse("GPU-0", 50.0),), idle_cards=0, card_processes=frozenset({7}))
    measurement = LastMeasurement(now, {"a": Tally(now, now, meter, now, span=now - now.replace(year=2020))})
    Memory("trial", LastMeasurement).put("key", measurement)
    assert Memory("trial", LastMeasurement).get("key") == measurement
    assert Memory("trial", int).get("key") is None  # as when a release has changed its shape


def test_a_commands_change_has_the_server_sweep_at_once(monkeypatch):
    monkeypatch.setattr("dashboard.background.embedded.SWEEP_SECONDS", 600)
    monkeypatch.setitem(TASKS, "trial", TASK)
    server = Embedded(hears_doorbell=True)
    for _ in range(2):
        dispatch("trial")
        assert [server.tick(), server.tick()] == [True, False]
    server.stop()


def test_a_commands_change_repeats_a_run_that_began_before_it(monkeypatch):
    monkeypatch.setitem(TASKS, "trial", TASK)
    TRIAL.unstall.clear()
    server = Embedded(hears_doorbell=True)
    server.book(TASK, [Work("slow")])
    assert TRIAL.next() == ["slow"]
    dispatch("trial", Work("slow"))
    assert server.tick()
    server.book_forgotten(TASK, [Work("slow")])
    TRIAL.unstall.set()
    assert TRIAL.next() == ["slow"]
    server.stop()
