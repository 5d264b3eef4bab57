"""What a provider reports about one of our machines."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

SSH_PORT = 22

# "stopped" keeps its files; "absent" has nothing at all left at the provider.
Presence = Literal["absent", "starting", "running", "stopping", "stopped", "deleting"]
# Who stopped or deleted a machine, when we did not. "user" is a shutdown from inside it or from the provider's console.
EndedBy = Literal["", "preempted", "expired", "maintenance", "user"]


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return bool((getattr(address, "ipv4_mapped", None) or address).is_loopback)


@dataclass(frozen=True, slots=True)
class SshAddress:
    host: str
    port: int
    login: str
    host_key: str = ""  # the machine's public host key, as "TYPE BASE64"
    jump: str = ""  # as ssh -J takes it

    @property
    def is_loopback(self) -> bool:
        return not self.jump and is_loopback(self.host)

    @property
    def is_plain(self) -> bool:
        """Whether ssh reads each part as one name, and none as an option or as a further line of its config."""
        return all(re.fullmatch(r"([\w:\[][\w.:@\[\]\\-]*)?", part) for part in (self.host, self.login, self.jump))


@dataclass(frozen=True, slots=True)
class RunSize:
    cpus: float
    memory_gib: float
    device_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Observation:
    presence: Presence  # "running" only once ssh answers, on a machine that has ssh
    step: str = ""  # what it is busy with, such as "Pulling the image"; each new text becomes an event
    ssh: SshAddress | None = None
    # The end of a console, or of a pull's progress, while the machine comes up. These have no offsets to read from.
    log: str | None = None
    script_running: bool | None = None  # None where only `Launcher.follow` knows of the script
    script_exit_code: int | None = None
    script_interrupted: bool = False  # an earlier run ended before its script did
    is_partial: bool = False  # what runs in it could not be read, so it is worth another look
    size: RunSize | None = None  # of a running machine, where one run's may differ from another's
    launched_at: datetime | None = None  # by the provider's clock
    # For a machine that we did not end. "deleting" then also means that it is over, and that a delete must clear it up.
    ended_by: EndedBy = ""
    cause: str = ""  # a sentence for its owner
    alert: str = ""  # a sentence on trouble in a running machine. Its owner and the admins are told each new one
    # The provider's own note on this machine. When not empty it is stored, and handed back in every later call.
    handle: Mapping[str, str] = field(default_factory=dict)
