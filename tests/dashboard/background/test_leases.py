from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from dashboard.background import health
from dashboard.background.leases import LEASE, due_work, leased, renew_held, wake
from dashboard.inventory.models import Source
from dashboard.inventory.sync import sync_source


@pytest.fixture
def rows(db):
    Source.objects.create(name="row", kind="file", due_at=timezone.now())
    return Source.objects.all()


def later(by):
    return time_machine.travel(timezone.now() + by)


def test_a_row_has_one_holder_until_its_lease_runs_out(rows):
    with leased(Source, rows.get().pk) as first:
        with leased(Source, rows.get().pk) as second:
            assert second is None
        with later(LEASE * 1.1), leased(Source, rows.get().pk) as third:
            assert not first.release(None, error="from the frozen worker")
            assert third.release(None, error="from its successor")
    assert rows.get().error == "from its successor"


def test_a_living_holder_keeps_its_lease(rows):
    with leased(Source, rows.get().pk):
        with later(LEASE * 0.9):
            renew_held()
        with later(LEASE * 1.1), leased(Source, rows.get().pk) as second:
            assert second is None


def test_a_row_made_due_during_the_work_stays_due(rows):
    with leased(Source, rows.get().pk) as lease:
        rows.update(due_at=timezone.now())
        lease.release(timezone.now() + timedelta(hours=1))
    with leased(Source, rows.get().pk) as again:
        assert again.release(timezone.now() + timedelta(hours=1))
    with leased(Source, rows.get().pk) as too_soon:
        assert too_soon is None


def test_a_run_that_comes_too_early_books_another(rows, dispatched):
    rows.update(due_at=timezone.now() + timedelta(seconds=5))
    with time_machine.travel(rows.get().due_at - timedelta(seconds=5), tick=False):
        assert dispatched(lambda: sync_source(rows.get().pk)) == [("read_source", rows.get().pk, 5)]


def test_a_lease_that_a_crash_has_left_is_booked_for_its_end(rows):
    with time_machine.travel(timezone.now(), tick=False):
        rows.update(due_at=None, lease_until=timezone.now() + timedelta(seconds=12))
        assert [work.delay_seconds for work in due_work(rows)] == [12]


def test_a_run_that_finds_such_a_lease_books_another_for_its_end(rows, dispatched):
    """An engine keeps one booking for a row, so this run has taken the place of the sweep's."""
    with time_machine.travel(timezone.now(), tick=False):
        rows.update(lease_until=timezone.now() + timedelta(seconds=2))
        assert dispatched(lambda: sync_source(rows.get().pk)) == [("read_source", rows.get().pk, 2)]


def test_healthz_follows_the_heartbeat(client, db):
    assert client.get("/healthz").status_code == 503
    health.beat()
    assert client.get("/healthz").status_code == 200
    with later(health.SILENCE):
        assert client.get("/healthz").json()["code"] == "no_worker"


def test_a_row_is_dispatched_whenever_it_becomes_due_soon(rows, dispatched):
    def release_after(seconds):
        with leased(Source, rows.get().pk) as lease:
            lease.release(timezone.now() + timedelta(seconds=seconds))

    row = rows.get()
    assert dispatched(lambda: release_after(3)) == [("read_source", row.pk, 3)]
    assert dispatched(lambda: wake(rows)) == dispatched(row.save) == [("read_source", row.pk, 0)]
    assert dispatched(lambda: release_after(60)) == [] == due_work(rows)
    with later(timedelta(seconds=56)):
        assert [round(work.delay_seconds) for work in due_work(rows)] == [4]


def test_a_row_made_due_during_the_work_is_dispatched_after_it(rows, dispatched):
    with leased(Source, rows.get().pk) as lease:
        rows.update(due_at=timezone.now())
        assert due_work(rows)[0].delay_seconds > 0
        assert dispatched(lambda: lease.release(None)) == [("read_source", lease.row.pk, 0)]


def test_the_sweep_finds_a_dead_workers_row(rows):
    with leased(Source, rows.get().pk), later(LEASE * 1.1):
        assert [work.key for work in due_work(rows)] == [rows.get().pk]
