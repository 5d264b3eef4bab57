import json
import time
from contextlib import ExitStack

import pytest
from django.contrib.sessions.models import Session
from django.db import InterfaceError
from django.db.backends.utils import CursorWrapper
from websockets.exceptions import InvalidStatus

from dashboard.gateway import guests
from dashboard.gateway.passes import Limit
from dashboard.gateway.terminal import recent_output, shells
from dashboard.machines.actions.launch import LaunchRequest, launch
from dashboard.machines.actions.lifecycle import stop_machine
from dashboard.machines.models import Machine
from tests.fixtures import host
from tests.rigs.gateway.real_machines import expect_another_host_key
from tests.rigs.gateway.terminal import Terminal
from tests.rigs.waiting import until


@pytest.fixture
def machine(real_machine):
    return real_machine()


@pytest.fixture
def terminal(site, machine, admin, session_of):
    own = session_of(admin)
    with ExitStack() as opened:
        yield lambda session=own, **options: opened.enter_context(Terminal(site, machine.id, session, **options))


def none_is_shown():
    return not any(shell.is_shown for shell in list(shells.shells.values()))


def test_it_is_a_shell_of_the_pages_size_and_the_trail_has_the_visit_but_no_key(terminal, visits):
    shell = terminal()
    shell.tell(columns=101, rows=37)
    assert shell.run("stty size; printf 'é世' | wc -m; echo secret-word").split() == ["37", "101", "2", "secret-word"]
    assert visits() == ["admin opened a terminal in box of admin"]
    shell.type("exit\n")
    assert shell.end() == ("exited", "The shell has ended.")
    assert terminal().run("echo $((6 * 7))") == "42"


def test_an_open_terminal_is_not_work_and_typing_is(terminal, machine):
    def worked_at():
        return Machine.objects.get(pk=machine.pk).worked_at

    shell = terminal()
    shell.tell(columns=101, rows=37)
    until(lambda: shells.shells)
    assert worked_at() is None
    shell.run("true")
    until(worked_at, "the typing is noted", 30)


def test_a_page_that_comes_back_gets_its_shell_and_what_it_missed(terminal):
    first = terminal()
    pid = first.run("echo $$")
    first.type("sleep 0.3; echo mean''while\n")
    first.socket.close()
    until(none_is_shown)
    again = terminal()
    assert (again.number, again.run("echo $$"), b"meanwhile" in again.output) == (1, pid, True)

    second = terminal()
    assert (second.number, second.run("echo $$") == pid) == (2, False)
    assert terminal(shell=1).run("echo $$") == pid
    assert again.end()[0] == "taken"


def test_only_the_owner_and_guests_get_in(terminal, machine, admin, colleague, session_of):
    theirs = session_of(colleague)
    assert terminal(theirs).end() == ("refused", "Only the owner of box, admin, and their guests may enter it.")
    assert terminal("no-such-session").end() == ("refused", "You are signed out.")
    with pytest.raises(InvalidStatus, match="403"):
        terminal(origin=f"http://8888--{machine.id.hex}.localhost")
    owners = terminal().run("echo $$")
    guests.add_guest(admin, machine.id, "colleague")
    assert terminal(theirs, shell=1).run("echo $$") != owners


@pytest.mark.parametrize("how", ["removed", "disabled", "demoted", "signed out"])
def test_losing_the_right_closes_shown_and_unshown_shells(terminal, machine, admin, colleague, session_of, how):
    guests.add_guest(admin, machine.id, "colleague")
    theirs, owners = session_of(colleague), terminal()
    shown, left = terminal(theirs), terminal(theirs)
    left.socket.close()
    if how == "removed":
        guests.remove_guest(admin, machine.id, "colleague")
    elif how == "signed out":
        Session.objects.filter(pk=theirs).delete()
    else:
        colleague.is_active, colleague.role = how != "disabled", "member" if how == "demoted" else "admin"
        colleague.save()
    assert shown.end()[0] == "refused"
    until(lambda: [name.user_id for name in list(shells.shells)] == [admin.pk], seconds=30)
    assert owners.run("echo on") == "on"


def test_one_check_that_fails_does_not_end_the_watch(terminal, monkeypatch):
    shell, faults, execute = terminal(), [InterfaceError("connection already closed")], CursorWrapper.execute
    shell.run("true")  # so that the watch is all that still reads sessions

    def fails_once(cursor, sql, *more):
        if faults and Session._meta.db_table in sql:
            raise faults.pop()
        return execute(cursor, sql, *more)

    monkeypatch.setattr(CursorWrapper, "execute", fails_once)
    until(lambda: not faults)
    Session.objects.all().delete()
    assert shell.end() == ("refused", "You are signed out.")


def test_a_page_that_draws_nothing_holds_the_program_up_and_loses_nothing(terminal):
    shell = terminal(max_queue=None)
    home = shell.run("echo ~")
    shell.type("head -c 20000000 /dev/zero | tr '\\0' '\\121'; touch ~/done\n")
    received = 0
    with pytest.raises(TimeoutError):  # noqa: PT012
        while True:
            shell.output += (message := shell.socket.recv(timeout=1))
            received += len(message)
    assert received < 2 * 2**20
    shell.tell(drawn_bytes=len(shell.output))
    assert shell.run("ls ~/done") == f"{home}/done"
    assert shell.output.count(b"Q") == 20_000_000


def test_bad_messages_and_a_flood_of_keys_end_the_page_but_not_the_shell(terminal):
    shell = terminal()
    pid = shell.run("echo $$")
    shell.socket.send(json.dumps({"columns": -1, "rows": 10**9}))
    assert shell.end() == ("refused", "The terminal was sent a message that it does not know.")
    shell = terminal(shell=1)
    shell.socket.send(b"x" * (shells.UNREAD_INPUT_BYTES + 1))
    assert "not reading" in shell.end()[1]
    assert terminal(shell=1).run("echo $$") == pid


def test_one_user_has_only_so_many_and_a_forgotten_one_is_hung_up(terminal, monkeypatch):
    monkeypatch.setattr(shells, "SHELLS", Limit(2, "terminals"))
    monkeypatch.setattr(shells, "UNWATCHED_SECONDS", 0.5)
    kept, forgotten = terminal(), terminal()
    assert terminal().end() == ("refused", "You have 2 terminals open, which is the limit. Close one first.")
    forgotten.socket.close()
    until(lambda: len(shells.shells) == 1)
    time.sleep(0.6)
    assert kept.run("echo on") == "on"


def test_it_stays_out_of_a_machine_with_another_host_key_and_ends_with_the_machine(terminal, machine, admin, visits):
    shell = terminal()
    shell.run("true")
    expect_another_host_key(machine)
    assert "another host key" in terminal().end()[1]
    assert visits() == ["admin opened a terminal in box of admin"]
    stop_machine(admin, machine.id)
    assert shell.end()[0] == "exited"
    assert terminal().end() in [("refused", "box is stopping."), ("refused", "box is stopped.")]


def test_a_simulated_machine_says_so_and_a_waiting_one_is_asked_again(site, load, member, session_of):
    load("lab", host("n0"))
    [simulated] = launch(member, LaunchRequest({"machine": {"name": "made-up"}}))
    [waiting] = launch(member, LaunchRequest({"resources": {"cpus": 999}, "machine": {"name": "late"}}, wait=True))
    endings = []
    for machine in (simulated, waiting):
        with Terminal(site, machine.id, session_of(member)) as terminal:
            endings.append(terminal.end())
    assert endings == [
        ("refused", "made-up is simulated, so there is nothing to log in to."),
        ("retry", "late is waiting."),
    ]


def test_recent_output_is_bounded_and_keeps_the_modes_of_a_full_screen_program():
    recent = recent_output.RecentOutput()
    recent.add(b"\x1b[?1049h\x1b[?1;25h\x1b[?25l")
    for number in range(200_000):
        recent.add(f"\x1b[H世界 {number}".encode())
    replay = recent.replay()
    assert len(replay) < 2 * recent_output.KEPT_BYTES
    assert replay.decode().startswith("\x1b[?1049h\x1b[?1h\x1b[?25l\x1b[H世界")
    assert replay.endswith(b" 199999")


def test_recent_output_keeps_its_share_of_one_long_line():
    recent = recent_output.RecentOutput()
    recent.add(b"." * 2 * recent_output.KEPT_BYTES + b"\r\n$ ")
    assert len(recent.replay()) == recent_output.KEPT_BYTES
