"""The machines of one computer: the steps from absent to running and back, each of which may be repeated."""

import contextlib
import hashlib
import random
import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Literal

from scheduler_core.model.observation import Observation, Presence, SshAddress
from scheduler_core.model.output import Output, Program
from scheduler_core.model.ssh_keys import generate_key
from scheduler_core.providers.guest import read_output
from scheduler_core.providers.host import carrying_on
from scheduler_core.providers.host.commands import CommandTimeout, Unreachable
from scheduler_core.providers.host.computer import Computer
from scheduler_core.providers.host.containers.choice import StillTrying
from scheduler_core.providers.host.containers.engine import UNUSED_SECONDS, Engine
from scheduler_core.providers.host.containers.images import checked_image, must_be_public
from scheduler_core.providers.host.containers.saving import remove_machine, saved_images
from scheduler_core.providers.host.folder import CHANGE_SECONDS, LOCK_WAIT_SECONDS, PULL_LOG, Folder, MachineRecord
from scheduler_core.providers.host.gpus.cards import NVIDIA
from scheduler_core.providers.host.gpus.holders import card_alert, check_still_free, read_cards
from scheduler_core.providers.host.launch import keys_text, notice_line
from scheduler_core.providers.host.runtime import Runtime
from scheduler_core.providers.host.settings import HostConfig
from scheduler_core.providers.protocol import AttemptSpec, Launcher, ProviderError, Refused

CALL_SECONDS = 15  # with the wait for ssh's greeting and a lock's release, a call stays within its 20 seconds
LOOK_SECONDS = 30  # for a watch or a look at a log. Cut off sooner, they would only add to a busy host's load
ERRAND_SECONDS = 60  # for passing on keys or a notice, which a stop waits for
SEARCH_SECONDS = 30  # for an engine's listing, where a container that is missed would stay for good
BRIEF_WAIT_SECONDS = 4
MAX_STARTS_A_MINUTE = 3
START_UP_SECONDS = 2
ALERT = "alert"  # a file with the last one
FOLDER_LOST = "This machine's container exists, but the folder with its record is gone."

Errand = Literal["its keys", "its notice"]
# Files with a digest of what was last passed on in this run.
RECEIPTS: dict[Errand, str] = {"its keys": "keys.receipt", "its notice": "notice.receipt"}

# The two parts of a change: one takes the folder's lock, or else answers the call; the other lets go of it.
Beginning = Callable[[Folder, contextlib.ExitStack], Observation | None]
Steps = Callable[["Machines", AttemptSpec, contextlib.ExitStack], Observation]


class Machines:
    """Made for one call, on a computer with an allowance of CALL_SECONDS."""

    def __init__(self, computer: Computer, config: HostConfig) -> None:
        self._computer = computer
        self._config = config
        self._deadline = time.monotonic() + CALL_SECONDS

    def create(self, attempt: AttemptSpec) -> Observation:
        def begin(folder: Folder, lock: contextlib.ExitStack) -> Observation | None:
            if attempt.has_run and not folder.exists() and folder.id not in self._containers(for_certain=True):
                return Observation("absent")
            folder.make()
            if not self._take(folder, lock):
                return Observation("deleting" if folder.has("deleting") else "starting")
            return None

        return self._change(attempt, "starting", begin, Machines._create)

    def observe(self, attempt: AttemptSpec) -> Observation:
        folder = self._computer.folder(attempt.id)
        # Asked first, or a start could end between the two looks.
        may_be_starting = carrying_on.runs_on(self._key(folder)) or folder.is_locked()
        seen = self._observe(attempt, folder)
        if may_be_starting and seen.presence == "stopped":
            return replace(seen, presence="starting")
        has_cards = seen.presence == "running" and attempt.cards and not seen.alert
        return self._with_cards(seen, attempt, folder) if has_cards else seen

    def stop(self, attempt: AttemptSpec) -> Observation:
        def begin(folder: Folder, lock: contextlib.ExitStack) -> Observation | None:
            if not folder.exists() or folder.has("deleting"):
                self._stop_unrecorded(folder)
                return self._observe(attempt, folder)
            return None if self._take(folder, lock) else Observation("stopping")

        return self._change(attempt, "stopping", begin, Machines._stop)

    def delete(self, attempt: AttemptSpec) -> Observation:
        is_ours = False

        def begin(folder: Folder, lock: contextlib.ExitStack) -> Observation | None:
            nonlocal is_ours
            is_ours = self._take(folder, lock)
            is_busy = not is_ours and (folder.exists() or carrying_on.runs_on(self._key(folder)))
            return Observation("deleting") if is_busy else None

        return self._change(attempt, "deleting", begin, lambda *given: Machines._delete(*given, is_ours=is_ours))

    def _key(self, folder: Folder) -> Hashable:
        return self._computer.key, folder.place

    def _take(self, folder: Folder, lock: contextlib.ExitStack) -> bool:
        """A host's lock ends with the connection that holds it, and the steps go on over other connections."""
        return not carrying_on.runs_on(self._key(folder), LOCK_WAIT_SECONDS) and lock.enter_context(folder.locked())

    def _change(self, attempt: AttemptSpec, meanwhile: Presence, begin: Beginning, steps: Steps) -> Observation:
        name = meanwhile, attempt.cpus, attempt.memory_gib, attempt.cards  # a refusal holds for what was asked
        return self._carry_on(attempt, name, begin, steps, CHANGE_SECONDS) or Observation(meanwhile)

    def _carry_on(
        self, attempt: AttemptSpec, name: Hashable, begin: Beginning, steps: Steps, seconds: float
    ) -> Observation | None:
        """The lock is taken within the call. So every later call, in any process, knows of steps that still run."""
        machine = self._key(self._computer.folder(attempt.id))
        if not (change := carrying_on.unfinished(machine, name)):
            with contextlib.ExitStack() as lock:
                if answer := begin(self._computer.folder(attempt.id), lock):
                    return answer
                patient = Machines(self._computer.afresh(seconds), self._config)
                change = carrying_on.begin(machine, name, partial(steps, patient, attempt, lock.pop_all()))
        return carrying_on.pick_up(machine, change, self._deadline)

    def _pass_on(self, attempt: AttemptSpec, what: Errand, value: str, errand: Callable[[Runtime], None]) -> bool:
        """Whether the machine has a record, and so got it. One that ends between two calls leaves a receipt."""
        digest = hashlib.sha256(value.encode()).hexdigest()

        def begin(folder: Folder, lock: contextlib.ExitStack) -> Observation | None:
            if self._take(folder, lock):
                return Observation("running") if folder.read(RECEIPTS[what]) == digest else None
            if folder.exists():
                raise ProviderError(f"The machine is busy with another change, so it has not got {what} yet.")
            return Observation("absent")

        def steps(patient: Machines, attempt: AttemptSpec, lock: contextlib.ExitStack) -> Observation:
            with lock:
                folder = patient._computer.folder(attempt.id)
                if record := folder.record():
                    folder.unlink(RECEIPTS[what])
                    errand(patient._computer.runtime(folder, record))
                    with contextlib.suppress(Refused):  # a full disk takes none
                        folder.write(RECEIPTS[what], digest)
            return Observation("running" if record else "absent")

        if not (outcome := self._carry_on(attempt, (what, digest), begin, steps, ERRAND_SECONDS)):
            raise ProviderError(f"The machine is slow to take {what}.")
        return outcome.presence != "absent"

    def _create(self, attempt: AttemptSpec, lock: contextlib.ExitStack) -> Observation:
        with lock:
            folder = self._computer.folder(attempt.id)
            if folder.has("deleting"):
                return Observation("deleting")
            record = folder.record()
            never_ran = not record or folder.has("unstarted")
            try:
                self._advance(attempt, folder, record or self._register(attempt, folder))
            except StillTrying:
                return Observation("starting", "Finding out whether containers start here")
            except Refused:
                if never_ran:  # it holds nobody's work yet, so a refusal can leave nothing behind
                    self._remove(folder)
                raise
        seen = self._observe(attempt, folder)
        if seen.presence == "running":
            folder.forget_starts()
        return replace(seen, presence="starting") if seen.presence == "stopped" else seen

    def _stop(self, attempt: AttemptSpec, lock: contextlib.ExitStack) -> Observation:
        with lock:
            folder = self._computer.folder(attempt.id)
            if (record := folder.record()) and not self._computer.runtime(folder, record).stop():
                return Observation("stopping")
            folder.unmark("unstarted")
            folder.unlink(ALERT)
            folder.forget_starts()
            self._stop_unrecorded(folder)
        return self._observe(attempt, folder)

    def _stop_unrecorded(self, folder: Folder) -> None:
        if not folder.record() and (engine := self._containers().get(folder.id)):
            engine.stop(engine.container_name(folder.id))

    def _delete(self, attempt: AttemptSpec, lock: contextlib.ExitStack, *, is_ours: bool) -> Observation:
        """Without a folder there is no lock to hold, but there may be a container."""
        with lock:
            folder = self._computer.folder(attempt.id)
            if not folder.record() and (engine := self._containers(SEARCH_SECONDS, with_saved=True).get(folder.id)):
                remove_machine(engine, folder.id)
            if is_ours:
                self._remove(folder)
        return Observation("deleting" if folder.exists() else "absent")

    def warn(self, attempt: AttemptSpec, text: str) -> None:
        notice_id, line = text and (attempt.notice_id or text), text and notice_line(text)
        self._pass_on(attempt, "its notice", notice_id, lambda runtime: runtime.warn(line))

    def follow(
        self, launcher: Launcher, attempt: AttemptSpec, program: Program, offset: int, *, may_start: bool
    ) -> Output:
        """The agent runs the script, which needs no shell in the image. A command is run as on every other kind."""
        if program == "command":
            from scheduler_core.providers.dialing.programs import follow_by_login

            return follow_by_login(launcher, attempt, program, offset, may_start=may_start, logins_read="nothing")
        if not attempt.startup_script:
            return Output("unstarted")
        computer = self._computer if attempt.is_leaving else self._computer.afresh(LOOK_SECONDS)
        folder = computer.folder(attempt.id)
        if not (record := folder.record()):
            raise ProviderError(FOLDER_LOST)
        if not (output := read_output(computer.runtime(folder, record).script_report(offset))):
            raise ProviderError("The machine's report on its start-up script cannot be read.")
        return output

    def authorize(self, attempt: AttemptSpec) -> None:
        """A machine that is not running needs nothing: a start takes the keys from its own attempt."""
        has_record = self._pass_on(attempt, "its keys", keys_text(attempt), lambda runtime: runtime.authorize(attempt))
        if not has_record and attempt.id in self._containers():
            raise ProviderError(FOLDER_LOST)

    def ids(self) -> dict[str, bool]:
        """Each with whether its record is here, and not only its container or a bare folder."""
        with_folder = {folder.id: folder.has_record() for folder in self._computer.folders()}
        patient = Machines(self._computer.afresh(CHANGE_SECONDS), self._config)
        return dict.fromkeys(patient._containers(SEARCH_SECONDS, with_saved=True), False) | with_folder

    def _containers(
        self, patience_seconds: float = UNUSED_SECONDS, *, for_certain: bool = False, with_saved: bool = False
    ) -> dict[str, Engine]:
        """Finds containers whose folder was lost, and, if asked or for certain, the images that such were saved as.

        An engine that is installed but not in use need not answer, unless somebody's files hang on the answer.
        """
        found: dict[str, Engine] = {}
        seconds = None if for_certain else patience_seconds
        for engine in map(self._computer.engine, self._computer.engines):
            try:
                found |= dict.fromkeys(engine.attempt_ids(seconds), engine)
                if with_saved or for_certain:
                    found |= dict.fromkeys(saved_images(engine, seconds).values(), engine)
            except Unreachable:
                raise
            except ProviderError as error:
                if for_certain:
                    raise ProviderError(
                        f"This machine's record is gone, but its container may not be. {error}"
                    ) from None
        return found

    def _register(self, attempt: AttemptSpec, folder: Folder) -> MachineRecord:
        folder.mark("unstarted")
        choice, config = self._computer.choose(BRIEF_WAIT_SECONDS), self._config
        if not choice.runtime:
            raise Refused(" ".join(choice.problems))
        if choice.obstacle:
            raise Refused(f"The host {choice.obstacle}.")
        address = self._computer.listen_address
        draft = MachineRecord(choice.runtime, address, 0, "", *generate_key(), attempt.disk_gib).sized_for(attempt)
        runtime = self._computer.runtime(folder, draft)
        runtime.check(attempt)
        if choice.traits.runs_images:
            if attempt.id in self._containers(with_saved=attempt.has_run):
                raise Refused(FOLDER_LOST)
            has_nvidia = any(card.vendor == NVIDIA for card in attempt.cards)
            draft = replace(
                draft,
                image=checked_image(attempt.image or (config.gpu_image if has_nvidia else config.default_image)),
                pulls_anonymously=must_be_public(attempt, config.images_for_members),
                limits_cpus=choice.limits.cpus,
                limits_memory=choice.limits.memory,
                limits_threads=choice.limits.threads,
            )
        with self._computer.turn("ports", BRIEF_WAIT_SECONDS) as ours:
            if not ours:
                raise ProviderError("Another launch is choosing its port.")
            folder.save(record := replace(draft, login=runtime.login, port=self._free_port(draft.address)))
        return record

    def _free_port(self, address: str) -> int:
        first, last = self._config.first_port, self._config.last_port
        ports = list(set(range(first, last + 1)) - {record.port for _, record in self._computer.records()})
        random.shuffle(ports)
        for port in ports:
            if self._computer.port_is_free(address, port):
                return port
        raise Refused(f"No port from {first} to {last} is free. An admin can widen the source's port range.")

    def _advance(self, attempt: AttemptSpec, folder: Folder, record: MachineRecord) -> None:
        runtime = self._computer.runtime(folder, record)
        runtime.check(attempt)
        status = runtime.status()
        if status.alive or status.preparing or status.vanished:
            return
        for receipt in RECEIPTS.values():
            folder.unlink(receipt)
        if not runtime.prepare(attempt):
            return
        if not self._computer.port_is_free(record.address, record.port):
            raise ProviderError(f"Another program is using this machine's port, {record.port}.")
        check_still_free(self._computer, attempt.cards)
        if folder.count_start(within_seconds=60) >= MAX_STARTS_A_MINUTE:
            raise Refused(f"The machine ends as soon as it starts: {runtime.last_words() or 'it gave no reason'}.")
        folder.unmark("unstarted")  # first, so that no crash leaves the mark on a machine that has run
        if (sized := record.sized_for(attempt)) != record:
            folder.save(sized)
        runtime.start()
        self._await_greeting(folder, record, runtime)

    def _await_greeting(self, folder: Folder, record: MachineRecord, runtime: Runtime) -> None:
        """The agent needs less time than passes between two calls."""
        deadline = time.monotonic() + START_UP_SECONDS
        while not self._computer.ssh_answers(folder, record) and time.monotonic() < deadline and runtime.status().alive:
            time.sleep(0.02)

    def _remove(self, folder: Folder) -> None:
        with contextlib.suppress(Refused):  # a full disk takes no mark, and deleting is the cure for that
            folder.mark("deleting")
        record = folder.record()
        with contextlib.suppress(CommandTimeout):  # the next call carries on
            if not record or self._computer.runtime(folder, record).remove():
                folder.remove()

    def _observe(self, attempt: AttemptSpec, folder: Folder) -> Observation:
        if folder.has("deleting"):
            return Observation("deleting")
        unstarted = folder.has("unstarted")
        if not (record := folder.record()):
            return Observation("starting") if unstarted else self._without_record(attempt, folder)
        runtime, host = self._computer.runtime(folder, record), self._computer.shown_host(record)
        ssh = SshAddress(host, record.port, record.login, record.public_host_key, self._config.jump_host)
        status = runtime.status()
        if status.vanished:
            return Observation("deleting", cause="Its container was removed outside Nodeyard.")
        pulled = None if attempt.has_run else folder.read(PULL_LOG)
        if status.alive and self._computer.ssh_answers(folder, record):
            script_begins = bool(attempt.startup_script) and not attempt.has_run
            return Observation("running", ssh=ssh, log=pulled, script_running=script_begins or None, size=record.size)
        if status.alive or status.preparing or unstarted:
            return Observation("starting", status.preparing or runtime.starting_step, ssh, pulled)
        return Observation("stopped", ssh=ssh)

    def _without_record(self, attempt: AttemptSpec, folder: Folder) -> Observation:
        engine = self._containers(for_certain=attempt.has_run).get(folder.id)
        if engine and engine.is_running(engine.container_name(folder.id)):  # so it still holds its capacity
            return Observation("running", alert=FOLDER_LOST)
        return Observation("stopped" if engine or folder.exists() else "absent")

    def _with_cards(self, seen: Observation, attempt: AttemptSpec, folder: Folder) -> Observation:
        """While the cards cannot be read the last alert stands, so that nobody is told the same thing twice."""
        alert = last = folder.read(ALERT) or ""
        with contextlib.suppress(ProviderError, OSError):
            cards = read_cards(self._computer, attempt.cards)
            if record := folder.record():
                alert = card_alert(self._computer, cards, self._computer.runtime(folder, record).pids)
            if alert != last:
                folder.write(ALERT, alert)
        return replace(seen, alert=alert)
