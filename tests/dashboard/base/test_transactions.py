"""What the code takes for granted of either database."""

import threading
import time

import pytest
from django.db import DatabaseError, connection, transaction
from django.db.models import F

from dashboard.base.bulk import insert_many
from dashboard.base.transactions import NeedsFleetLock, recording, writing
from dashboard.inventory.models import FleetState, Node, Source
from dashboard.operations.first_start import set_up_once
from dashboard.servers import POOL_CONNECTIONS
from tests.connections import in_threads, only_on_postgres


def test_no_write_comes_between_a_transactions_read_and_its_write(transactional_db):
    FleetState.objects.create(pk=1)

    def read_and_write(outer, inner):
        for _ in range(15):
            with outer(), inner():
                seen = FleetState.objects.get().revision
                time.sleep(0.001)
                FleetState.objects.update(revision=seen + 1)

    in_threads(
        lambda: read_and_write(writing, transaction.atomic),
        lambda: read_and_write(transaction.atomic, writing),
        lambda: [FleetState.objects.update(revision=F("revision") + 1) for _ in range(15)],
    )
    assert FleetState.objects.get().revision == 45


def test_every_hook_of_a_commit_runs_although_one_uses_the_database(transactional_db):
    ran = []
    with writing():
        for _ in range(3):
            transaction.on_commit(lambda: ran.append(Source.objects.count()))
    assert ran == [0, 0, 0]


def test_a_nul_or_a_long_text_is_no_fault(db):
    source = Source.objects.create(name="n" * 200, kind="file", error="a\0b", warnings=["a\0b", r"\u0000", "\\\0"])
    insert_many([Node(source=source, name="a\0b")])
    source.refresh_from_db()
    assert len(source.name) == 200
    assert [text.replace("\N{REPLACEMENT CHARACTER}", "\0") for text in source.warnings] == ["a\0b", r"\u0000", "\\\0"]
    assert Node.objects.filter(name="a\0b").exists()
    assert not Node.objects.filter(name="ab").exists()


@only_on_postgres
def test_a_frozen_writer_loses_its_transaction_and_holds_up_nobody(transactional_db, settings):
    settings.WRITER_SILENCE_SECONDS = 1
    has_lock, overtaken = threading.Event(), threading.Event()

    def freeze_after_a_write():
        with transaction.atomic():
            insert_many([Source(name="frozen", kind="file")])
            settings.WRITER_SILENCE_SECONDS = 0
            has_lock.set()
            overtaken.wait(60)

    def freeze():
        with pytest.raises(DatabaseError):
            freeze_after_a_write()
        return [source.name for source in Source.objects.all()]

    def overtake():
        has_lock.wait(60)
        Source.objects.create(name="next", kind="file")
        overtaken.set()

    assert in_threads(freeze, overtake)[0] == ["next"]


@only_on_postgres
def test_the_first_start_is_not_cut_off_for_being_slow(transactional_db, settings):
    def slowly(execute, *statement):
        time.sleep(0.05)
        return execute(*statement)

    settings.WRITER_SILENCE_SECONDS = 0.02
    with connection.execute_wrapper(slowly):
        set_up_once()
    settings.WRITER_SILENCE_SECONDS = 0
    assert Source.objects.get().kind == "local"


@only_on_postgres
def test_a_writer_that_gave_up_waiting_for_the_lock_can_write_afterwards(transactional_db, monkeypatch):
    monkeypatch.setattr("dashboard.base.postgres.base.LOCK_WAIT_SECONDS", 0.1)
    has_lock, gave_up, released = threading.Event(), threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            has_lock.set()
            gave_up.wait(60)
        released.set()

    def wait():
        has_lock.wait(60)
        with pytest.raises(DatabaseError, match="lock timeout"):
            Source.objects.create(name="early", kind="file")
        gave_up.set()
        released.wait(60)
        Source.objects.create(name="late", kind="file")

    in_threads(hold, wait)
    assert [source.name for source in Source.objects.all()] == ["late"]


@only_on_postgres
def test_threads_that_wait_on_something_else_hold_no_connection(transactional_db):
    all_waiting = threading.Barrier(3 * POOL_CONNECTIONS, timeout=60)

    def work():
        with writing():
            Source.objects.update(error="")
        count = len(Source.objects.all())
        all_waiting.wait()
        return count

    assert set(in_threads(*[work] * all_waiting.parties)) == {0}


def test_a_recording_cannot_take_the_fleets_lock_but_may_be_part_of_a_writing(db):
    with pytest.raises(NeedsFleetLock), recording(), writing():
        pass
    with writing(), recording("a name"), writing():
        Source.objects.create(name="lab", kind="file")
    assert Source.objects.count() == 1


@only_on_postgres
def test_a_connection_that_the_server_has_ended_is_not_used_again(transactional_db):
    with writing(), connection.cursor() as cursor:
        in_threads(Source.objects.count)  # which leaves another in the pool
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        cursor.execute(f"SELECT pg_terminate_backend(pid, 60000) {others}")
        assert cursor.fetchall()
    assert [Source.objects.count() for _ in range(POOL_CONNECTIONS)] == [0] * POOL_CONNECTIONS
