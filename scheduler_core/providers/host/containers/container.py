"""A machine as a container.

To start with other cards or limits it is saved as an image and made anew. Its files are in the container for as long
as the folder has the mark "installed", and otherwise in the image that SAVED names. Only a container with that mark is
ever started, and only one without it is ever replaced, so a crash between any two steps loses nothing.
"""

from collections.abc import Mapping, Sequence

from scheduler_core.model.observation import SSH_PORT
from scheduler_core.providers.host.agent import state
from scheduler_core.providers.host.commands import last_line
from scheduler_core.providers.host.computer import Computer
from scheduler_core.providers.host.containers import saving
from scheduler_core.providers.host.containers.binds import exposure, ready_binds
from scheduler_core.providers.host.containers.choice import try_again
from scheduler_core.providers.host.containers.engine import Blueprint, Volume, gpu_environment
from scheduler_core.providers.host.containers.facts import read_facts
from scheduler_core.providers.host.containers.kit import STATE, pack
from scheduler_core.providers.host.containers.kit_volume import has_kit, kit_volumes
from scheduler_core.providers.host.folder import PULL_EXIT, PULL_LOG, Folder, MachineRecord
from scheduler_core.providers.host.gpus.holders import cards_at_start
from scheduler_core.providers.host.launch import keys_text, login_environment
from scheduler_core.providers.host.probe import is_on_disk, taken_bytes
from scheduler_core.providers.host.runtime import RuntimeStatus, Written
from scheduler_core.providers.mounts import Mount
from scheduler_core.providers.protocol import AttemptSpec, Refused
from scheduler_core.providers.quoting import Quoting

LOGIN = "root"
HOME = "/root"
MIN_MEMORY_GIB = 0.125
TRIAL_WAIT_SECONDS = 4
SAVING = "saving"  # a file with the name of the image that is being made
SAVED = "saved.json"
DEVICES = "devices"  # a file with those that the container was made with
# Libraries start a thread for each of the host's cores in every worker, whatever the machine's share of them is.
THREADS_PER_CPU = 4096
MIN_THREADS, MAX_THREADS = 16_384, 2**22  # the kernel takes no more


def _shm_bytes(memory_gib: float) -> int:
    return int(memory_gib * 2**30) // 2


def thread_limit(cpus: float) -> int:
    return min(max(int(cpus * THREADS_PER_CPU), MIN_THREADS), MAX_THREADS)


class Container:
    starting_step = "Starting the container"
    login = LOGIN

    def __init__(self, computer: Computer, folder: Folder, record: MachineRecord, mounts: Sequence[str]) -> None:
        self._computer = computer
        self._folder = folder
        self._record = record
        self._mounts = mounts
        self._engine = computer.engine(record.runtime)
        self._name = self._engine.container_name(folder.id)
        self._is_there = True  # as far as the last status knew

    def check(self, attempt: AttemptSpec) -> None:
        """Anyone may run a container."""

    def status(self) -> RuntimeStatus:
        if self._folder.is_pulling():
            step = "Saving its files" if self._folder.read(SAVING) else f"Pulling the image {self._record.image}"
            return RuntimeStatus(preparing=step)
        has_run = self._folder.has("installed") and not self._folder.has("unstarted")
        found = self._engine.state(self._name)
        self._is_there = found is not None
        return RuntimeStatus(alive=bool(found and found.running), vanished=has_run and not found)

    def prepare(self, attempt: AttemptSpec) -> bool:
        folder = self._folder
        if self._record.limits_memory and 0 < attempt.memory_gib < MIN_MEMORY_GIB:
            raise Refused(f"A container needs at least {MIN_MEMORY_GIB} GiB of memory to run its ssh server.")
        if folder.has("installed") and self._engine.state(self._name):
            if self._suits(attempt):
                self._give_up_saving()
                self._engine.unpack(self._name, pack({f"{STATE}/{state.KEYS}": keys_text(attempt)}))
                return True
            if not self._save():
                return False
        if saved := self._saved():
            self._make_anew(attempt, saved)
            return True
        return self._make_first(attempt)

    def _suits(self, attempt: AttemptSpec) -> bool:
        record = self._record
        cpus, shm_bytes = record.cpus, _shm_bytes(record.memory_gib)
        if not cpus:  # the first release did not record its size
            options = self._engine.inspect(self._name)["HostConfig"]
            cpus, shm_bytes = (options.get("NanoCpus") or 0) / 1e9, options["ShmSize"]
        same_cpus = not record.limits_cpus or round(cpus, 3) == round(attempt.cpus, 3)
        same_memory = _shm_bytes(attempt.memory_gib) in (0, shm_bytes)
        if not (same_cpus and same_memory and record.device_ids == record.sized_for(attempt).device_ids):
            return False
        # After a boot, the file that it was given may be gone, or be another card's.
        given = set((self._folder.read(DEVICES) or "").split())
        return not given or given <= set(self._device_files(attempt))

    def _device_files(self, attempt: AttemptSpec) -> list[str]:
        return self._engine.device_files(attempt.cards, lambda: cards_at_start(self._computer, attempt.cards).values())

    def _saved(self) -> saving.Saved | None:
        return saving.Saved.from_json(text) if (text := self._folder.read(SAVED)) else None

    def _save(self) -> bool:
        """Aside, like a pull, since it copies all that the machine has written. Says whether that is done."""
        folder, engine = self._folder, self._engine
        image, code = folder.read(SAVING), folder.read(PULL_EXIT)
        if not (image and code):
            self._give_up_saving()
            command = saving.save_command(engine, self._name, image := saving.new_image_name(self._name))
            folder.unlink(PULL_EXIT)
            folder.write(SAVING, image)
            folder.start_pull(command)
            return False
        if code.strip() != "0":
            cause = last_line(folder.read(PULL_LOG) or "") or "it gave no reason"
            self._give_up_saving()
            raise Refused(Quoting(f"{engine.title} cannot copy its files to a container of another size", cause))
        folder.write(SAVED, saving.describe_saved(engine, self._name, image, self._saved()).to_json())
        folder.unlink(SAVING)
        folder.unmark("installed")
        return True

    def _give_up_saving(self) -> None:
        """What was saved is out of date once the container runs again."""
        if image := self._folder.read(SAVING):
            self._engine("rmi", image)
            self._folder.unlink(SAVING)

    def _make_anew(self, attempt: AttemptSpec, saved: saving.Saved) -> None:
        # Once the old container has gone, there is no way back to it.
        if not self._engine.image(saved.image):
            raise Refused(f"{self._engine.title} does not list the image with this machine's files.")
        self._need_kit()
        self._engine.remove(self._name, keep_volumes=True)
        self._make(attempt, self._blueprint(attempt, saved.image, saved.mounts, saved.volumes), saved.environment)
        saving.drop_other_images(self._engine, self._folder.id, saved.image)

    def _make_first(self, attempt: AttemptSpec) -> bool:
        is_unproven = self._record.pulls_anonymously and (self._folder.read(PULL_EXIT) or "").strip() != "0"
        if is_unproven or not (image := self._engine.image(self._record.image)):
            self._pull()
            return False
        self._need_kit()
        self._folder.unmark("installed")
        if self._is_there:  # half made, and perhaps of another size
            self._engine.remove(self._name)
        self._make(attempt, self._blueprint(attempt, image.id, self._binds(attempt)), image.environment)
        return True

    def _need_kit(self) -> None:
        """Someone may have pruned it. A trial brings it back, and has the time for a slow link."""
        if not has_kit(self._engine):
            problems = try_again(self._computer, self._engine.program, TRIAL_WAIT_SECONDS).problems
            if problems:
                raise Refused(" ".join(problems))

    def _make(self, attempt: AttemptSpec, plan: Blueprint, environment: Mapping[str, str]) -> None:
        self._engine.create(self._name, plan)
        texts = {state.SPEC: self._spec(attempt, environment), state.KEYS: keys_text(attempt)}
        self._engine.unpack(self._name, pack({f"{STATE}/{name}": text for name, text in texts.items()}))
        self._folder.unlink(PULL_EXIT)
        if plan.device_files or self._folder.read(DEVICES):
            self._folder.write(DEVICES, "\n".join(plan.device_files))
        self._folder.save(self._record.sized_for(attempt))
        self._folder.mark("installed")

    def _pull(self) -> None:
        record = self._record
        if self._folder.read(PULL_EXIT) is not None:
            cause = last_line(self._folder.read(PULL_LOG) or "") or "the pull gave no reason"
            self._folder.unlink(PULL_EXIT)
            fault = f"The image {record.image} cannot be pulled"
            if record.pulls_anonymously:
                fault = f"No admin has allowed the image {record.image}, and it cannot be pulled without a login"
            raise Refused(Quoting(fault, cause))
        self._folder.start_pull(self._engine.pull_command(record.image, anonymously=record.pulls_anonymously))

    def _blueprint(
        self, attempt: AttemptSpec, image: str, mounts: Sequence[Mount], volumes: Sequence[Volume] = ()
    ) -> Blueprint:
        memory_bytes = int(attempt.memory_gib * 2**30)
        return Blueprint(
            image=image,
            agent_arguments=["run", STATE],
            cpus=attempt.cpus if self._record.limits_cpus else 0,
            memory_bytes=memory_bytes if self._record.limits_memory else 0,
            shm_bytes=_shm_bytes(attempt.memory_gib),
            threads=thread_limit(attempt.cpus) if self._record.limits_threads else 0,
            cards=attempt.cards,
            device_files=self._device_files(attempt),
            hostname=attempt.name,
            listen=(self._record.address, self._record.port),
            metadata=attempt.metadata,
            mounts=mounts,
            volumes=[*volumes, *kit_volumes(self._engine)],
        )

    def _binds(self, attempt: AttemptSpec) -> list[Mount]:
        run = self._computer.run
        mounts = ready_binds(run, self._mounts, attempt.owner, self._engine.program)
        if mounts and attempt.isolated_only:
            private = [*self._computer.private_folders, *read_facts(self._engine).folders]
            if exposed := exposure(run, mounts, private):
                raise Refused(exposed)
        return mounts

    def _spec(self, attempt: AttemptSpec, of_image: Mapping[str, str]) -> str:
        environment = login_environment(
            {**of_image, **gpu_environment(attempt.cards), **attempt.env}, LOGIN, HOME, STATE
        )
        return state.Spec(
            address="0.0.0.0",
            port=SSH_PORT,
            login=LOGIN,
            home=HOME,
            host_key=self._record.host_key,
            startup_script=attempt.script_text,
            environment=environment | {"NODEYARD_IMAGE_PATH": environment["PATH"]},
            in_container=True,
        ).to_json()

    def start(self) -> None:
        self._engine.start(self._name)

    def script_report(self, offset: int) -> str:
        return self._engine.script_report(self._name, offset)

    def last_words(self) -> str:
        return self._engine.last_words(self._name)

    def pids(self) -> set[int]:
        found = self._engine.state(self._name)
        return {found.pid} if found and found.running else set()

    def written(self, disk: str) -> Written:
        engine = self._engine
        layer, volumes = engine.own_folders(self._name)
        saved_bytes = saved.layer_bytes if (saved := self._saved()) else 0
        if layer and is_on_disk(engine.run, layer, disk):
            return Written(taken_bytes(engine.run, [layer, *volumes], disk), saved_bytes)
        is_stored_here = is_on_disk(engine.run, read_facts(engine).store, disk)
        layer_bytes = engine.layer_bytes(self._name) + saved_bytes if is_stored_here else 0
        return Written(taken_bytes(engine.run, volumes, disk), layer_bytes)

    def warn(self, line: str) -> None:
        self._engine.warn(self._name, line)

    def authorize(self, attempt: AttemptSpec) -> None:
        self._engine.authorize(self._name, keys_text(attempt))

    def stop(self) -> bool:
        ended = self._folder.end_pull()
        self._folder.unlink(PULL_EXIT)  # a pull that we ended has not failed
        if ended:
            self._give_up_saving()
        return ended and self._engine.stop(self._name)

    def remove(self) -> bool:
        ended = self._folder.end_pull()
        saving.remove_machine(self._engine, self._folder.id)
        return ended
