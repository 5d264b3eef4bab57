"""The small protocol behind which every source kind sits."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol
from uuid import NAMESPACE_OID, UUID, uuid5

from scheduler_core.model.node import Gpu
from scheduler_core.model.observation import Observation, SshAddress
from scheduler_core.model.output import Output, Program
from scheduler_core.model.requests.request import Request, Scheduling
from scheduler_core.model.source import Inventory
from scheduler_core.model.use import CardUse

# Pinned by a provider whose settings do not say which account they open. It is forgotten when the settings of a source
# without machines change, and at no other time.
ACCOUNT_PIN = "account"
# Pins whose names start so are shown to admins, who may forget them.
HOST_KEY_PIN = "host key"
# Allowances for all that one call of a Launcher, or one `check`, asks of a provider. A sign-in may come on top.
LAUNCHER_SECONDS = 18
CHECK_SECONDS = 28

Json = dict[str, Any]


class ProviderError(Exception):
    """A call failed and its outcome is unknown, so the same call is made again. The message is shown to users."""


class Busy(ProviderError):
    """The provider asks us to slow down, or has a fault that tends to pass."""

    def __init__(self, message: str, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.wait_seconds = wait_seconds


class Refused(ProviderError):
    """The provider will certainly not run this machine on this node. It is cleaned up, and the next node is tried."""


class Denied(Refused):
    """The fault is in the request or the account, such as a quota, a right or an image: no other node is tried."""


class Pins(Protocol):
    """What a source remembers from first contact, such as host keys. All processes share it."""

    def get(self, name: str) -> str | None: ...

    def setdefault(self, name: str, value: str, /) -> str: ...

    def pop(self, name: str, default: None, /) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Site:
    """What a provider may know of the installation that it works for."""

    installation_id: str  # tags our machines, so that nobody else's are touched
    data_dir: Path
    local_runtime: str = "auto"
    pins: Pins = field(default_factory=dict[str, str])
    report_progress: Callable[[str], None] = lambda text: None  # of a long reading, as "1,200 of 3,000 nodes"
    orphan_ids: frozenset[str] = frozenset()  # for a reader. No claim covers these attempts, so it must count them


@dataclass(frozen=True, slots=True)
class AttemptSpec:
    """One placement of a machine on a node, committed before the first call.

    Everything at the provider is named by its id, so a second create is harmless and a delete reaches no other attempt.
    """

    id: str
    name: str
    node_name: str
    cpus: float = 0
    memory_gib: float = 0
    disk_gib: float = 0
    cards: tuple[Gpu, ...] = ()
    image: str = ""  # empty for the source's default
    public_keys: tuple[str, ...] = ()  # its owner's first, and Nodeyard's own last
    login_key: str = field(default="", repr=False)  # the private half of Nodeyard's own
    startup_script: str = ""
    command: str = ""  # of a job
    job_run: int = 0  # how often its owner has had a finished command run again
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # secrets, which no provider's API is given
    metadata: Mapping[str, str] = field(default_factory=dict)
    handle: Mapping[str, str] = field(default_factory=dict)
    isolated_only: bool = False  # its owner may not run code outside a container: refuse rather than do so
    image_is_vetted: bool = True  # otherwise a member chose it, and the host's credentials are not for them
    owner: str = ""  # a user name
    number: int = 0  # how many nodes refused the machine before this attempt
    region: str = ""  # the node's own region or zone when the machine was placed
    instance_type: str = ""  # of an offer, or the shape that was chosen on a host
    request: Request = field(default_factory=Request)  # for the fields that only some kinds know
    scheduling: Scheduling = field(default_factory=Scheduling)  # with what was left out derived
    expires_at: datetime | None = None  # unknown until it runs, unless it was launched with a deadline
    ssh: SshAddress | None = None  # as last observed, with the host key that is known for it
    started_at: datetime | None = None  # when it last began to run
    notice_id: str = ""  # stays the same while the words of one notice count down
    is_leaving: bool = False  # its stop or delete is next, and must not wait long for a look at it
    has_run: bool = False  # so a create must start what is there, and never make a new, empty machine

    @property
    def starts_by_login(self) -> bool:
        """A provider that runs the script can neither keep its variables secret nor start a command after it."""
        return bool(self.command or self.env)

    @property
    def script_text(self) -> str:
        """What an editor or a paste adds in front would hide the #! line."""
        return self.startup_script.lstrip("\ufeff \t\r\n").replace("\r\n", "\n")

    @property
    def boot_script(self) -> str:
        return "" if self.starts_by_login else self.script_text

    def token(self, purpose: str = "create") -> UUID:
        """An idempotency key: the same for every repeat of this attempt, and another for the next."""
        return uuid5(NAMESPACE_OID, f"{self.id}/{self.number}/{purpose}")


@dataclass(frozen=True, slots=True)
class Listed:
    """A machine that carries this installation's tag. These fields alone are enough to delete it."""

    node_name: str = ""  # where a delete needs it
    region: str = ""
    handle: Mapping[str, str] = field(default_factory=dict)
    description: str = ""  # for an admin, such as "g4dn.xlarge i-0abc in us-east-1a, running"

    def to_delete(self, attempt_id: str) -> AttemptSpec:
        return AttemptSpec(attempt_id, "", self.node_name, region=self.region, handle=self.handle)


@dataclass(frozen=True, slots=True)
class Sighting:
    """One machine, as the call that covers all of them shows it. It only decides whether `observe` is called."""

    mark: str  # stays the same for as long as `observe` would say the same
    sees_inside: bool = False  # the mark also covers what runs in the machine: its exit codes and its log
    is_booting: bool = False  # so its console has news that no mark shows


@dataclass(frozen=True, slots=True)
class Meter:
    """What a running machine is doing. None is a figure that could not be read, never zero."""

    cpu_seconds: float | None = None  # a counter, of which only the rise means anything
    memory_used_gib: float | None = None
    untouched_seconds: float | None = None  # since somebody last typed in it, ran a command or copied a file
    cards: tuple[CardUse, ...] = ()
    idle_cards: int | None = None
    card_processes: frozenset[int] = frozenset()  # where a stranger's may be among them, which `observe` would tell
    traffic_bytes: float | None = None  # a counter, of what it has sent and received


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of "Test connection", in plain words."""

    tone: Literal["good", "warn", "bad"]
    text: str
    fix: str = ""


class Stream(Protocol):
    """Bytes both ways. Neither call lets data pile up for a slow peer."""

    async def read(self) -> bytes:
        """Empty once it has ended or broken."""

    async def write(self, data: bytes) -> None:
        """Raises OSError once it has ended or broken."""


# Opens a stream to one machine's ssh port, on any event loop and without the database, or raises ProviderError.
Dialer = Callable[[], AbstractAsyncContextManager[Stream]]


class Reader(Protocol):
    def read(self) -> Inventory:
        """Read the whole source, or raise ProviderError: a partial reading is never returned."""

    def check(self) -> list[Finding]:
        """Try what reading and launching need, within 30 seconds, and create nothing. May raise ProviderError."""


class Launcher(Protocol):
    """Every call may be repeated, may race with its twin in another process, and returns within 20 seconds.

    `watch` and `follow` hold up no change to a machine, and may take 30.
    A launcher is built anew for each call. One that inherits from this class may leave out the calls that do nothing.
    """

    def create(self, attempt: AttemptSpec) -> Observation:
        """Bring the machine closer to running, from absent or from stopped. Called until it reports "running"."""

    def observe(self, attempt: AttemptSpec) -> Observation:
        """Report on the machine and change nothing. When in doubt raise ProviderError; never guess "absent"."""

    def stop(self, attempt: AttemptSpec) -> Observation:
        """End its processes and keep its files. Called until it reports "stopped"."""

    def delete(self, attempt: AttemptSpec) -> Observation:
        """Remove every trace of it, knowing only its id and its place. Called until it reports "absent"."""

    def list_machines(self) -> dict[str, Listed]:
        """By id, all attempts of this installation of which anything exists. It may take as long as a reading."""

    def watch(self, node_name: str) -> dict[str, Sighting]:
        """By id, this installation's attempts, in calls whose number does not grow with theirs. Changes nothing.

        `node_name` is empty unless the kind is `watched_by_node`.
        """

    def measure(self, attempts: Sequence[AttemptSpec]) -> dict[str, Meter]:
        """By id, of running machines that one `watch` covers, those that answered. Changes nothing."""
        return {}

    def dialer(self, attempt: AttemptSpec, address: SshAddress) -> Dialer:
        """The route to the ssh port of a running machine, whose last observation gave this address."""
        raise ProviderError("Nodeyard has no way into a machine of this source.")

    def follow(self, attempt: AttemptSpec, program: Program, offset: int, *, may_start: bool) -> Output | None:
        """What a program in a running machine has printed from this offset on. None where `observe` tells all of it.

        If it may, it first starts the program: the script once ever, and the command once for each start of the machine
        until that run of it has exited.
        """
        return None

    def authorize(self, attempt: AttemptSpec) -> str | None:
        """From now on, the attempt's public keys log in to a running machine, and none that it was handed before.

        A launcher that logs in for this returns the host key that the machine showed.
        """
        return None

    def warn(self, attempt: AttemptSpec, text: str) -> None:
        """Tell a running machine that it is about to end, in its notice file and on its terminals.

        An empty text withdraws the notice, and removes the file. So does the machine's next start.
        """
        return

    def set_deadline(self, attempt: AttemptSpec) -> None:
        """A running machine's `expires_at` is new or has moved. For a provider that enforces it too."""
        return
