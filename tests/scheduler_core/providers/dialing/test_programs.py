"""What the launcher contract leaves out: a command that is cut off, raced for, or prints too much."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from scheduler_core.model.output import READ_BYTES
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.protocol import AttemptSpec
from tests.rigs.guest import guest  # noqa: F401
from tests.rigs.waiting import until
from tests.scheduler_core.providers.dialing.test_vm import Emulated


@pytest.fixture
def follow(guest):  # noqa: F811
    private, public = generate_key()
    guest.write(public)

    def follow(command, year=2030, offset=0):
        attempt = AttemptSpec("id", "vm", "node", command=command, login_key=private, ssh=guest.address)
        attempt = replace(attempt, started_at=datetime(year, 1, 1, tzinfo=UTC))
        return Emulated().follow(attempt, "command", offset, may_start=True)

    return follow


def test_a_command_that_a_shutdown_ends_is_cut_off_until_the_next_start(follow, guest):  # noqa: F811
    command = "[ ! -e again ] || exit 0; : > again; trap 'exit 0' TERM; echo $PPID $$; sleep 20 & wait"
    for group in until(lambda: follow(command).data).split():
        os.killpg(int(group), signal.SIGTERM)
    until(lambda: follow(command).phase == "cut_off")
    assert follow(command).phase == "cut_off"
    until(lambda: follow(command, year=2031).exit_code == 0)
    assert guest.host.logins() == 1


def test_workers_that_race_start_it_once_and_keep_the_profile(follow, guest):  # noqa: F811
    (profile := guest.host.home / ".profile").write_text("mine=1\n")
    os.chown(profile, guest.host.user.pw_uid, -1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(follow, ["echo once"] * 4))
    assert until(lambda: (output := follow("echo once")).is_complete and output).data == b"once\n"
    assert profile.read_text().splitlines()[1:] == ["mine=1"]


def test_long_output_is_read_in_pieces_that_say_how_much_is_left(follow):
    command = f"printf %{READ_BYTES + 7}s end"
    first = until(lambda: (output := follow(command)).phase == "exited" and output)
    assert (first.start, len(first.data), first.unread_bytes, first.is_complete) == (0, READ_BYTES, 7, False)
    last = follow(command, offset=READ_BYTES + 4)
    assert (last.data, last.is_complete) == (b"end", True)


@pytest.mark.parametrize(
    ("command", "exit_code", "printed"),
    [
        ("trap 'trap : TERM; kill 0' EXIT; sleep 20 & exit 3", 3, b""),
        ("sh -c 'trap \"exit 7\" INT; kill -INT $$'", 7, b""),
        ("set -e; exit 0", 0, b""),
        ("cat\r\nprintf '\\377\\0end'\r\n", 0, b"\xff\0end"),
    ],
)
def test_a_command_ends_as_it_would_in_a_terminal(follow, guest, command, exit_code, printed):  # noqa: F811
    (guest.host.home / ".bash_logout").write_text('if [ "$SHLVL" = 1 ]; then false; fi\n')  # as Ubuntu's fails
    output = until(lambda: (output := follow(command)).is_complete and output)
    assert (output.exit_code, output.data) == (exit_code, printed)
