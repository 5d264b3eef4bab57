"""Keys, and the lines that a user pastes to log in."""

import re
import shlex
from dataclasses import dataclass, replace

from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from dashboard.accounts.models import SshKey, User
from dashboard.base.compiled import compiled
from dashboard.base.encryption import decrypt, encrypt
from dashboard.base.refusals import Forbidden, NotFound
from dashboard.machines.key_visits import KeyVisit
from dashboard.machines.models import Launch, Machine
from scheduler_core.model.observation import SshAddress
from scheduler_core.model.ssh_keys import generate_key


@compiled
def _saved_keys(user_id: int) -> QuerySet[SshKey]:
    return SshKey.objects.filter(user=user_id).order_by("pk")


def choose_key(launch: Launch, given_public_key: str | None) -> None:
    """The given key, else a saved one, else a new one."""
    saved = None if given_public_key else next(iter(_saved_keys(launch.owner_id)), None)
    launch.has_own_key = saved is None
    if saved:
        launch.ssh_public = saved.public_key
    elif given_public_key:
        launch.ssh_public = given_public_key
    else:
        private, launch.ssh_public = generate_key()
        launch.encrypted_key = encrypt(private)


def keys_that_log_in(machine: Machine) -> list[str]:
    """As of now: a key saved since the launch logs in too, and one removed since does not.

    Each guest also has a key that nobody holds. A machine knows people only by keys, and must notice the loss of a
    guest who saved none, since they may have added one through the terminal.
    """
    guests = machine.admitted_guests()
    saved = SshKey.objects.filter(user__in=guests).order_by("pk").values_list("public_key", flat=True)
    unheld = sorted(_derived_key("nodeyard.guest-key", f"{machine.id} {guest.pk}")[1] for guest in guests)
    return [*dict.fromkeys([*owners_keys(machine.launch), *saved]), *unheld, nodeyards_key(machine)[1]]


def nodeyards_key(machine: Machine) -> tuple[str, str]:
    """Private and public. It follows from the secret key, so no database or backup of one holds it."""
    return _derived_key("nodeyard.machine-key", str(machine.id))


def _derived_key(purpose: str, subject: str) -> tuple[str, str]:
    return generate_key(salted_hmac(purpose, subject, algorithm="sha256").digest())


def why_nodeyard_cannot_log_in(machine: Machine) -> str:
    """Empty for a running machine that can have a terminal and apps."""
    if is_closed_for_good(machine):
        return (
            f"{machine.name} was launched without Nodeyard's key, and {machine.source_name} cannot add one, so it has "
            "no terminal and no apps. Log in with ssh, or launch a new machine."
        )
    if machine.authorized_keys is not None and not _has_nodeyards_key(machine):
        cause = f"Nodeyard's key has not reached {machine.name} yet"
    elif not (machine.ssh and machine.ssh.host_key):
        cause = f"Nodeyard does not know the host key of {machine.name}"
    else:
        return ""
    return f"{cause}, so it has no terminal and no apps. {KeyVisit.of(machine).problem}".rstrip()


def why_keys_stay(machine: Machine) -> str:
    """Empty if a change of keys can be expected to reach it."""
    if not (machine.takes_keys_by_login and machine.has_run):
        return ""
    if not _has_nodeyards_key(machine):
        return "It was launched without Nodeyard's key, and keeps its first keys."
    visit = KeyVisit.of(machine)
    return f"Nodeyard cannot log in to change its keys. {visit.problem}" if visit.told_of else ""


def is_closed_for_good(machine: Machine) -> bool:
    """A virtual machine from before Nodeyard had keys of its own, or from before the secret key changed."""
    if not (machine.source and machine.takes_keys_by_login and machine.has_run):
        return False
    return not (machine.source.provider.adds_own_key or _has_nodeyards_key(machine))


def _has_nodeyards_key(machine: Machine) -> bool:
    return nodeyards_key(machine)[1] in (machine.authorized_keys or ())


def owners_keys(launch: Launch) -> list[str]:
    if not launch.owner.is_active:
        return []
    saved = [key.public_key for key in _saved_keys(launch.owner_id)]
    own = [launch.ssh_public] if launch.has_own_key else []
    return list(dict.fromkeys([*own, *saved]))


def private_key(user: User, machine: Machine) -> str:
    if machine.launch.owner_id != user.pk:
        raise Forbidden("Only its owner may have a machine's key.")
    if not machine.launch.encrypted_key:
        raise NotFound("No key is kept for this machine: it was launched with your own keys, or it has ended.")
    return decrypt(machine.launch.encrypted_key)


def key_file_name(machine: Machine) -> str:
    return f"nodeyard-{machine.id.hex[:8]}"


@dataclass(frozen=True)
class Connection:
    machine: Machine
    address: SshAddress
    is_owners: bool = True

    def for_guest(self) -> "Connection":
        return replace(self, is_owners=False)

    @property
    def alias(self) -> str:
        """Its name in an ssh config. The id keeps two machines of one name apart."""
        name = re.sub(r"[^a-z0-9]+", "-", self.machine.name.lower()).strip("-") or "machine"
        suffix = self.machine.id.hex[:4]
        return name if name.endswith(suffix) else f"{name}-{suffix}"

    @property
    def key_path(self) -> str | None:
        has_key = self.is_owners and self.machine.launch.encrypted_key
        return f"~/.ssh/{key_file_name(self.machine)}" if has_key else None

    @property
    def options(self) -> dict[str, str]:
        # Ports are reused, and ssh would take a new machine on an old one's port for an impostor.
        options = {"HostKeyAlias": key_file_name(self.machine), "StrictHostKeyChecking": "accept-new"}
        return options | ({"IdentitiesOnly": "yes"} if self.key_path else {})

    @property
    def command(self) -> str:
        identity = [f"-i {self.key_path}"] if self.key_path else []
        options = [f"-o {name}={value}" for name, value in self.options.items()]
        target = shlex.quote(f"{self.address.login}@{self.address.host}")
        jump = [f"-J {shlex.quote(self.address.jump)}"] if self.address.jump else []
        return " ".join(["ssh", "-p", str(self.address.port), *jump, *identity, *options, target])

    @property
    def config_block(self) -> str:
        settings = {"HostName": self.address.host, "Port": self.address.port, "User": self.address.login}
        settings |= {"IdentityFile": self.key_path} if self.key_path else {}
        settings |= {"ProxyJump": self.address.jump} if self.address.jump else {}
        lines = [f"  {name} {value}" for name, value in (settings | self.options).items()]
        return "\n".join([f"Host {self.alias}", *lines])

    def save_key_command(self, key: str) -> str:
        """One line, because a download would land in an unknown folder with a mode that ssh refuses."""
        return f"(umask 077; mkdir -p ~/.ssh; printf '%s\\n' {shlex.join(key.splitlines())} > {self.key_path})"


def connection_to(machine: Machine) -> Connection | None:
    return Connection(machine, address) if (address := machine.ssh) and address.is_plain else None
