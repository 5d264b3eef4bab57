from itertools import count

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.machines.logs import plain_end, read_log, take_console
from dashboard.machines.models import LogChunk
from dashboard.machines.tasks import follow
from scheduler_core.model.output import KEPT_BYTES, READ_BYTES, Output
from scheduler_core.providers.host.agent.pulse import take_pulse
from scheduler_core.providers.protocol import ProviderError


class Flood:
    """A command that prints three times as much as each call reads. Every line holds its own offset."""

    def __init__(self):
        self.status, self.size, self.calls, self.fails_every = ("running", None), 2 * KEPT_BYTES, 0, None

    def __call__(self, attempt, program, offset, *, may_start):
        self.calls += 1
        if self.fails_every and self.calls % self.fails_every == 0:
            raise ProviderError("No route.")
        self.size += 3 * READ_BYTES
        return Output(*self.status, self.printed(offset, offset + READ_BYTES), offset, self.size - offset - READ_BYTES)

    @staticmethod
    def printed(start, end):
        return b"".join(b"%9999d\n" % at for at in range(start, end, 10_000))


@pytest.fixture
def flood(world, programs, launch, work):
    machine = launch(machine={"command": "train"})
    work()
    world.follow = flood = Flood()
    flood.machine = machine
    return flood


def test_it_is_read_by_offset_and_only_its_end_is_kept(programs, launch, work, api):
    def part(query):
        reply = api.get(f"/machines/{machine['id']}/log?{query}")
        return reply.content, int(reply["Log-Start"]), int(reply["Log-End"])

    programs.script, programs.printed[0] = Output("exited", 0, b"set up\n"), b"one\n"
    machine = launch(machine={"command": "train", "startup_script": "install"})
    work()
    programs.printed[0] += b"two\n"
    work(1)
    assert (part(""), part("offset=11"), part("offset=15")) == (
        (b"set up\none\ntwo\n", 0, 15),
        (b"two\n", 11, 15),
        (b"", 15, 15),
    )
    assert (part("only=command")[0], LogChunk.objects.count()) == (b"one\ntwo\n", 2)
    for more in (KEPT_BYTES - 5, KEPT_BYTES + 5):
        programs.printed[0] += b"x" * more + b"end"
        work(1)
        size = 7 + len(programs.printed[0])
        assert part("offset=3") == (programs.printed[0][-KEPT_BYTES:], size - KEPT_BYTES, size)
        assert sum(len(chunk.data) for chunk in LogChunk.objects.all()) <= 1.1 * KEPT_BYTES
    assert api.get(f"/machines/{machine['id']}/log?offset=-1").status_code == 422


@pytest.mark.parametrize("ending", ["none", "exit", "stop"])
def test_output_that_comes_faster_than_it_is_read_leaves_a_whole_log(flood, work, act, read, api, ending):
    work(1)
    size_before = flood.size
    if ending == "exit":  # what it has left running goes on printing
        flood.status = "exited", 3
    elif ending == "stop":
        act(flood.machine, "stop")
    work(1)
    log = api.get(f"/machines/{flood.machine['id']}/log")
    end = int(log["Log-End"])
    assert end >= size_before
    assert log.content == Flood.printed(end - KEPT_BYTES, end)
    assert read(flood.machine)["state"] == ("running" if ending == "none" else "stopped")


def test_a_connection_that_breaks_during_a_flood_does_not_shorten_the_log(flood, work):
    work(1)
    flood.calls, flood.fails_every = 0, 4
    work(1)
    data, start, end = read_log(flood.machine["id"])
    assert (len(data), data) == (KEPT_BYTES, Flood.printed(start, end))


def test_a_long_log_is_read_to_its_end_over_a_connection_that_keeps_breaking(world, programs, launch, work, read):
    def flaky(*asked, may_start):
        if next(calls) % 6 == 0:
            raise ProviderError("No route.")
        return programs(*asked, may_start=may_start)

    machine, calls = launch(machine={"command": "train"}), count(1)
    work()
    world.follow, programs.printed[0], programs.exit_codes[0, 0] = flaky, Flood.printed(0, 3 * KEPT_BYTES), 0
    work(3)
    assert read(machine)["reason"] == "finished"
    assert read_log(machine["id"]).data == programs.printed[0][-KEPT_BYTES:]


def test_a_look_at_a_quiet_job_writes_nothing(programs, launch, work):
    machine = launch(machine={"command": "train"})
    work()
    with CaptureQueriesContext(connection) as queries:
        follow(machine["id"])
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


def test_a_console_that_has_lost_its_beginning_repeats_nothing(world, start):
    machine_id, console = start()["id"], "".join(f"step {number}\n" for number in range(100))
    for seen in (console[:500], console[:600], console[:600], console[200:], "another boot\n"):
        take_console(machine_id, seen)
    assert read_log(machine_id).data.decode() == f"{console}another boot\n"


def test_without_scripts_a_progress_bar_is_one_line(world, start):
    take_console(machine_id := start()["id"], "\x1b[32mok\x1b[0m\r\n 1%\r50%\r100%\ndone")
    assert plain_end(machine_id) == "ok\n100%\ndone"


def test_a_jobs_end_changes_its_pulse_and_its_output_does_not(tmp_path):
    (command := tmp_path / "home/.nodeyard/id/command").mkdir(parents=True)
    digests = []
    for name in ("try.0.1", "log", "exit.0.3"):
        (command / name).symlink_to("123")
        digests.append(take_pulse(tmp_path, tmp_path / "home").digest)
    assert digests[0] == digests[1] != digests[2]
