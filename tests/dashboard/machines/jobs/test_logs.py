from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.machines.logs import plain_end, read_log, take_console
from dashboard.machines.models import LogChunk
from dashboard.machines.tasks import follow
from scheduler_core.model.output import KEPT_BYTES, Output
from scheduler_core.providers.host.agent.pulse import take_pulse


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
