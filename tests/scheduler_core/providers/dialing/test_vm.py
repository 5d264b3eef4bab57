"""The way into a virtual machine, and changing its keys through it."""

import asyncio
import os
import select
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.dialing import notice
from scheduler_core.providers.dialing.emulators import is_emulator
from scheduler_core.providers.dialing.key_file import marked
from scheduler_core.providers.dialing.login import log_in, output_of
from scheduler_core.providers.dialing.streams import direct
from scheduler_core.providers.dialing.vm import VmLauncher, host_key_on
from scheduler_core.providers.protocol import AttemptSpec, ProviderError
from tests.programs import need
from tests.rigs.guest import guest  # noqa: F401

OURS, OLD, NEW, BY_HAND = (generate_key() for _ in range(4))


class Emulated(VmLauncher):
    is_emulated = True


@pytest.fixture
def vm(guest):  # noqa: F811
    guest.write(marked(OLD[1]), marked(OURS[1]), "# it's mine: $HOME `id` \\n", f"{BY_HAND[1]} desk")
    return guest


def authorize(vm, *keys, started_at=None, **address):
    fields = {"public_keys": (*keys, OURS[1]), "login_key": OURS[0], "ssh": replace(vm.address, **address)}
    return Emulated().authorize(AttemptSpec("id", "vm", "node", started_at=started_at, **fields))


def as_user(vm, key):
    return log_in(direct(vm.address.host, vm.address.port), vm.address, key[0])


@pytest.mark.parametrize(
    ("url", "domains", "expected"),
    [
        ("", ["amazonaws.com"], False),
        ("https://ec2.eu-west-1.amazonaws.com", ["amazonaws.com"], False),
        ("http://localstack:4566", ["amazonaws.com"], True),
        ("https://cloud.example.org:5000/v3", [], False),
        *((f"http://{host}:5000", [], True) for host in ("127.0.0.2", "[::1]", "LOCALHOST", "a.localhost", "0.0.0.0")),
    ],
)
def test_an_emulator_is_told_by_its_address(url, domains, expected):
    assert is_emulator(url, *domains) == expected


def test_only_a_whole_key_in_cloud_inits_block_is_a_host_key():
    block = "-----BEGIN SSH HOST KEY KEYS-----\necdsa-sha2-nistp256 AAAA\n{} root@vm\n-----END SSH HOST KEY KEYS-----\n"
    assert host_key_on(f"{OLD[1]}\n{block.format(NEW[1])}{OLD[1]}\n") == NEW[1]
    assert host_key_on(block.format(f"{NEW[1][:50]}[ 9.1] eth0")) == host_key_on(None) == ""


def test_our_lines_are_replaced_and_those_added_by_hand_stay(vm):
    by_hand = vm.lines[2:]
    assert authorize(vm, NEW[1]) == authorize(vm, NEW[1]) == vm.address.host_key
    assert vm.lines == [*by_hand, marked(NEW[1]), marked(OURS[1])]


def test_a_file_that_cannot_be_written_stays_whole(vm):
    before = vm.lines
    vm.host.install("sync", "exit 1")
    with pytest.raises(ProviderError, match="cannot be written"):
        authorize(vm, NEW[1])
    assert vm.lines == before


def test_the_first_host_key_is_trusted_only_after_the_console_has_had_its_time(vm):
    with pytest.raises(ProviderError, match="console"):
        authorize(vm, host_key="", started_at=datetime.now(UTC))
    with pytest.raises(ProviderError, match="another host key"):
        authorize(vm, host_key=generate_key()[1])
    assert vm.host.logins() == 0
    assert authorize(vm, host_key="", started_at=datetime(2020, 1, 1, tzinfo=UTC)) == vm.address.host_key


def test_only_the_sessions_of_a_removed_key_end(vm):
    """The journal is played from what sshd has logged, and the sessions' own word on their processes."""
    for program in ("grep", "pkill"):
        (vm.host.folder / "bin" / program).symlink_to(need(program))

    async def scene():
        async with as_user(vm, OLD) as removed, as_user(vm, BY_HAND) as kept:
            stats = [await output_of(one, "cat /proc/$PPID/stat", "", 4096, 10) for one in (removed, kept)]
            logged = [line for line in (vm.host.folder / "log").read_text().splitlines() if "Accepted pub" in line]
            parents = [stat.rpartition(b")")[2].split()[1] for stat in stats]
            lines = [f"vm sshd[{int(parent)}]: {line}" for parent, line in zip(parents, logged, strict=True)]
            vm.host.install("journalctl", "\n".join(f"echo '{line}'" for line in lines))
            await asyncio.to_thread(authorize, vm)
            await asyncio.wait_for(removed.wait_closed(), 10)
            return await output_of(kept, "echo still in", "", 4096, 10)

    assert b"still in\n" in asyncio.run(scene())


def warn(vm, text):
    Emulated().warn(AttemptSpec("id", "vm", "node", login_key=OURS[0], ssh=vm.address), text)


def test_a_notice_and_its_withdrawal_show_once_on_a_terminal(vm, monkeypatch):
    """The terminal is made here, since an sshd that is not root's can make none."""
    ours, theirs = os.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(theirs):
        os.fchown(theirs, vm.host.user.pw_uid, -1)
        monkeypatch.setattr(notice, "TERMINALS", os.ttyname(theirs))
        for text, shown in [("It ends.", "It ends."), ("", notice.NOTICE_WITHDRAWN)]:
            warn(vm, text), warn(vm, text)
            assert select.select([screen], [], [], 20)[0]
            assert screen.read(4096).decode().strip() == f"\aNodeyard: {shown}"


def test_a_login_that_may_not_make_the_notices_folder_asks_sudo_and_says_if_that_fails(vm):
    vm.host.install("mkdir", "exit 1"), vm.host.install("sudo", "exit 1")
    with pytest.raises(ProviderError, match="sudo"):
        warn(vm, "It ends.")
    vm.host.install("sudo", 'shift; exec "$@"')
    warn(vm, "It ends.")
    assert vm.notice_file.read_text() == "It ends.\n"
