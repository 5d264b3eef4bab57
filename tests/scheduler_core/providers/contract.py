"""What every launching provider must do. A provider's tests subclass `LauncherContract` and give it a `rig`."""

import asyncio
import time
import uuid
from collections.abc import Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from scheduler_core.model.output import Output
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.dialing.kept_logins import run_script
from scheduler_core.providers.dialing.login import log_in, output_of
from scheduler_core.providers.protocol import ProviderError
from tests.rigs.guest import open_guest
from tests.rigs.waiting import until


class Wire:
    """Lies between a provider and its service. A rig passes each request or command through `carry`."""

    def __init__(self):
        self.mend()

    def mend(self):
        self.calls, self.down, self.break_at, self.after_effect = 0, False, None, False

    def carry(self, send, error):
        """`send` makes the real call. `error` is what the provider's client raises when a connection breaks."""
        self.calls += 1
        breaks = self.calls == self.break_at
        if self.down or (breaks and not self.after_effect):
            raise error
        reply = send()
        if breaks:
            raise error
        return reply


class Unreadable(Mapping):
    """Variables of which only their number can be known."""

    def __len__(self):
        return 1

    def __iter__(self):
        raise AssertionError("the variables were read")

    def __getitem__(self, name):
        raise AssertionError("the variables were read")


class Rig:
    wire: Wire
    can_stop = True

    def launcher(self, installation="ours"):
        """A new launcher each time, as the reconciler builds one."""
        raise NotImplementedError

    def attempt(self):
        """A new small machine on a node that has capacity."""
        raise NotImplementedError

    def machines_of(self, attempt):
        """How many machines exist for it, by the service's own count and not over the wire."""
        raise NotImplementedError

    def objects(self):
        """A set of all that a launch could leave behind: machines, disks, addresses, keys, files."""
        raise NotImplementedError

    def notice_in(self, attempt):
        """The text of a running machine's notice file, or None. Only for a rig without a real way in."""
        raise NotImplementedError

    def tick(self):
        """Let the outside world move on, as a kubelet or a cloud's operation would."""
        time.sleep(0.05)


def reach(rig, call, attempt, presence, seconds=60):
    """Repeat a call as the reconciler does. Returns the order with the provider's latest handle."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            last = getattr(rig.launcher(), call)(attempt)
        except ProviderError as error:
            if not (rig.wire.break_at and rig.wire.calls >= rig.wire.break_at):
                raise
            last = error
        else:
            attempt = replace(attempt, handle=last.handle or attempt.handle)
            if last.presence == presence:
                return attempt
        rig.tick()
    raise AssertionError(f"{call} did not reach {presence}: {last}")


class LauncherContract:
    @pytest.fixture
    def attempt(self, rig):
        attempt = rig.attempt()
        yield attempt
        rig.wire.mend()
        reach(rig, "delete", attempt, "absent")

    def test_create_twice_gives_one_machine(self, rig, attempt):
        rig.launcher().create(attempt)
        rig.launcher().create(attempt)
        running = reach(rig, "create", attempt, "running")
        seen = rig.launcher().observe(running)
        assert (rig.machines_of(attempt), seen.presence) == (1, "running")
        assert seen.ssh.host
        assert seen.ssh.login

    def test_delete_twice_succeeds_and_leaves_nothing(self, rig, attempt):
        before = rig.objects()
        gone = reach(rig, "delete", reach(rig, "create", attempt, "running"), "absent")
        assert rig.launcher().delete(gone).presence == rig.launcher().observe(gone).presence == "absent"
        assert (rig.objects(), attempt.id in rig.launcher().list_machines()) == (before, False)

    def test_a_reply_lost_at_any_step_of_create_is_adopted_and_not_repeated(self, rig):
        for attempt in self._broken_creates(rig, after_effect=True):
            reach(rig, "create", attempt, "running")  # with no handle, as after a worker's death
            assert rig.machines_of(attempt) == 1
            reach(rig, "delete", attempt, "absent")

    @pytest.mark.parametrize("after_effect", [False, True])
    def test_nothing_is_left_after_a_failure_at_any_step_of_create(self, rig, after_effect):
        before = rig.objects()
        for attempt in self._broken_creates(rig, after_effect):
            reach(rig, "delete", attempt, "absent")
            assert rig.objects() == before

    def test_nothing_is_left_after_a_failure_at_any_step_of_delete(self, rig):
        before, step = rig.objects(), 0
        while rig.wire.calls >= step:
            step += 1
            rig.wire.mend()
            attempt = reach(rig, "create", rig.attempt(), "running")
            rig.wire.mend()
            rig.wire.break_at = step
            with suppress(ProviderError):
                rig.launcher().delete(attempt)
            calls = rig.wire.calls
            rig.wire.mend()
            reach(rig, "delete", attempt, "absent")
            assert rig.objects() == before
            rig.wire.calls = calls

    def test_a_provider_out_of_reach_says_so_and_deletes_nothing(self, rig, attempt):
        running = reach(rig, "create", attempt, "running")
        rig.wire.down = True
        with pytest.raises(ProviderError):
            rig.launcher().list_machines()
        for call in (rig.launcher().observe, rig.launcher().delete):
            with pytest.raises(ProviderError):
                call(running)
        assert rig.machines_of(attempt) == 1

    def test_an_orphan_is_deleted_from_its_listing_alone(self, rig, attempt):
        before = rig.objects()
        reach(rig, "create", attempt, "running")
        found = rig.launcher().list_machines()[attempt.id]
        reach(rig, "delete", found.to_delete(attempt.id), "absent")
        assert rig.objects() == before

    def test_a_late_attempt_is_deleted_beside_the_one_that_runs(self, rig, attempt):
        running, late = reach(rig, "create", attempt, "running"), replace(attempt, id=str(uuid.uuid4()))
        reach(rig, "create", late, "running")
        found = rig.launcher().list_machines()[late.id]
        reach(rig, "delete", found.to_delete(late.id), "absent")
        assert (rig.launcher().observe(running).presence, rig.machines_of(late)) == ("running", 0)

    def test_another_installations_machines_are_neither_listed_nor_touched(self, rig, attempt):
        running = reach(rig, "create", attempt, "running")
        stranger = rig.launcher(uuid.uuid4().hex)
        assert stranger.list_machines() == {}
        with suppress(ProviderError):
            stranger.delete(running)
        rig.tick()
        assert rig.launcher().observe(running).presence == "running"

    def test_a_stopped_machine_starts_again_and_a_vanished_one_is_not_made_anew(self, rig, attempt):
        running = replace(reach(rig, "create", attempt, "running"), has_run=True)
        if rig.can_stop:
            stopped = reach(rig, "stop", running, "stopped")
            assert rig.launcher().observe(stopped).presence == "stopped"
            assert attempt.id in rig.launcher().list_machines()
            running = reach(rig, "create", stopped, "running")
            assert rig.machines_of(attempt) == 1
        reach(rig, "delete", running, "absent")
        assert (rig.launcher().create(running).presence, rig.machines_of(attempt)) == ("absent", 0)

    def test_one_watch_shows_each_change_and_nothing_else(self, rig, attempt):
        def mark():
            sighting = rig.launcher().watch(attempt.node_name).get(attempt.id)
            return sighting and sighting.mark

        marks, running = [mark()], replace(reach(rig, "create", attempt, "running"), has_run=True)
        until(lambda: (mark(), rig.launcher().observe(running), rig.tick())[0] == mark(), "it comes to rest", 30)
        marks.append(mark())
        if rig.can_stop:
            running = reach(rig, "stop", running, "stopped")
            marks.append(mark())
        rig.wire.down = True
        with suppress(ProviderError):
            assert mark() == marks[-1]  # never an empty list for want of an answer
        rig.wire.mend()
        reach(rig, "delete", running, "absent")
        assert marks[0] is None
        assert len(set(marks)) == len(marks)
        assert mark() not in marks[1:]

    @pytest.fixture
    def way_in(self, rig, attempt):
        """A running machine, and what reads its notice file."""
        return replace(reach(rig, "create", attempt, "running"), has_run=True), rig.notice_in

    def test_a_notice_reaches_its_file_and_goes_with_a_withdrawal_or_a_new_run(self, rig, way_in):
        running, notice_in = way_in
        rig.launcher().warn(running, "")
        assert notice_in(running) is None
        for _ in range(2):
            rig.launcher().warn(running, "“$(id)” `id` isn't\x1b[2J\nlong for this world")
        assert notice_in(running) == "“$(id)” `id` isn't [2J long for this world\n"
        rig.launcher().warn(running, "")
        assert notice_in(running) is None
        if rig.can_stop and not isinstance(self, EmulatedContract):  # whose guest cannot boot again
            rig.launcher().warn(running, "It ends.")
            assert notice_in(reach(rig, "create", reach(rig, "stop", running, "stopped"), "running")) is None

    def test_a_job_runs_once_after_its_script_and_again_only_when_asked(self, rig, attempt):
        private, public = generate_key()
        script = 'echo "$SECRET" > ~/from-script; echo prepared; exit 4'
        waits = "until [ -e go ] || [ ! -e from-script ]; do sleep 0.1; done"
        command = f'cat from-script; printf "\\377%s" "$run"; {waits}; echo >> runs; exit 3'
        job = replace(attempt, public_keys=(public,), login_key=private, startup_script=script, command=command)
        env = {"SECRET": 'it\'s "$HOME" `id` \\\n#2', "run": "mine"}
        with self.entered(rig, replace(job, env=env)) as running:
            running = replace(running, env=env, started_at=datetime(2030, 1, 1, tzinfo=UTC))

            def follow(program="command", offset=0, may_start=True, **changes):
                return rig.launcher().follow(replace(running, **changes), program, offset, may_start=may_start)

            def end_of(**how):
                return until(lambda: (output := follow(**how)).is_complete and output, "it ends", 30)

            def said_to_a_login(line):
                return run_script(rig.launcher(), running, f"/bin/sh -l -c 'cd; {line}'", 1000, 30).decode()

            assert end_of(program="script") == Output("exited", 4, b"prepared\n")
            assert said_to_a_login('echo "$SECRET"').endswith(f"{env['SECRET']}\n")
            assert follow(may_start=False) == Output("unstarted")
            printed = env["SECRET"].encode() + b"\n\xffmine"
            until(lambda: follow() == Output("running", None, printed), "it has printed", 30)
            assert follow(offset=len(printed) - 4) == Output("running", None, b"mine", len(printed) - 4)
            said_to_a_login(": > go")
            assert end_of() == end_of(started_at=datetime(2031, 1, 1, tzinfo=UTC)) == Output("exited", 3, printed)
            assert end_of(job_run=1, offset=len(printed)) == Output("exited", 3, printed, len(printed))
            assert said_to_a_login("wc -l < runs").split()[-1] == "2"

    @contextmanager
    def entered(self, rig, attempt):
        """Runs the machine. An sshd plays its inside, and the provider must do without the values of its variables."""
        running = reach(rig, "create", replace(attempt, env=Unreadable()), "running")
        with pytest.MonkeyPatch.context() as patch, open_guest(patch) as guest:
            guest.write(*attempt.public_keys)
            guest.host.install("sudo", 'shift 2; HOME=/nonexistent exec "$@"')
            yield replace(running, ssh=guest.address)

    @staticmethod
    def _broken_creates(rig, after_effect):
        """New attempts, whose first create broke at its first call, at its second, and so on past its last."""
        step = calls = 0
        while calls >= step:
            step += 1
            attempt = rig.attempt()
            rig.wire.mend()
            rig.wire.break_at, rig.wire.after_effect = step, after_effect
            with suppress(ProviderError):
                rig.launcher().create(attempt)
            calls = rig.wire.calls
            rig.wire.mend()
            yield attempt


class DialContract(LauncherContract):
    """For a rig whose machines have a real ssh server."""

    @pytest.fixture
    def way_in(self, rig, attempt):
        private, public = generate_key()
        running = reach(rig, "create", replace(attempt, public_keys=(*attempt.public_keys, public)), "running")

        async def notice_in(running):
            address = rig.launcher().observe(running).ssh
            async with log_in(rig.launcher().dialer(running, address), address, private) as connection:
                said = await output_of(connection, 'cat "$NODEYARD_NOTICE" 2>/dev/null || echo none', "", 1000, 30)
            return None if said == b"none\n" else said.decode()

        return replace(running, has_run=True), lambda running: asyncio.run(notice_in(running))

    @contextmanager
    def entered(self, rig, attempt):
        running = reach(rig, "create", attempt, "running")
        yield replace(running, ssh=rig.launcher().observe(running).ssh)

    def test_nodeyard_logs_in_over_the_dialer_with_the_observed_host_key(self, rig, attempt):
        private, public = generate_key()
        running = reach(rig, "create", replace(attempt, public_keys=(*attempt.public_keys, public)), "running")
        address = rig.launcher().observe(running).ssh
        dialer = rig.launcher().dialer(running, address)

        async def greeting():
            async with log_in(dialer, address, private) as connection:
                return await output_of(connection, "echo in", "", 100, 30)

        assert asyncio.run(greeting()) == b"in\n"

    def test_one_call_measures_work_and_a_watch_sees_its_news(self, rig, attempt):
        private, public = generate_key()
        running = reach(rig, "create", replace(attempt, public_keys=(*attempt.public_keys, public)), "running")
        address = rig.launcher().observe(running).ssh
        before = rig.launcher().measure([running])[attempt.id]
        seen = rig.launcher().watch(attempt.node_name)[attempt.id]

        async def work():
            async with log_in(rig.launcher().dialer(running, address), address, private) as connection:
                count = "i=0; while [ $((i += 1)) -lt 100000 ]; do :; done"
                await output_of(connection, f'{count}; echo news >> "${{NODEYARD_NOTICE%/*}}/log"', "", 100, 60)

        asyncio.run(work())
        until(lambda: rig.launcher().watch(attempt.node_name)[attempt.id] != seen, "its mark changes", 30)
        after = rig.launcher().measure([running])[attempt.id]
        assert seen.sees_inside
        assert after.cpu_seconds - before.cpu_seconds >= 0.02
        assert 0.005 < after.memory_used_gib < 0.5
        assert after.untouched_seconds < 120
        assert after.traffic_bytes >= before.traffic_bytes > 0


class EmulatedContract(LauncherContract):
    """For a rig that makes its machines' addresses up."""

    @pytest.fixture
    def way_in(self, attempt, monkeypatch):
        private, public = generate_key()
        with open_guest(monkeypatch) as guest:
            guest.write(public)
            running, file = replace(attempt, ssh=guest.address, login_key=private), guest.notice_file
            yield running, lambda _: file.read_text() if file.exists() else None

    def test_an_address_that_an_emulator_hands_out_is_never_dialled(self, rig, attempt):
        running = replace(reach(rig, "create", attempt, "running"), has_run=True)
        address = replace(rig.launcher().observe(running).ssh, host="192.0.2.10")
        with pytest.raises(ProviderError, match="emulator"):
            rig.launcher().dialer(running, address)
        with pytest.raises(ProviderError, match="emulator"):
            rig.launcher().warn(replace(running, ssh=replace(address, host_key=generate_key()[1])), "It ends.")
        assert rig.launcher().measure([replace(running, ssh=replace(address, host_key=generate_key()[1]))]) == {}
        with pytest.raises(ProviderError, match=r"emulator|metadata"):
            rig.launcher().authorize(replace(running, ssh=address, public_keys=(generate_key()[1],)))
        rig.tick()  # Google's metadata is being changed
