"""What a provider reports about one of our machines."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# "stopped" keeps its files; "absent" has nothing at all left at the provider.
Presence = Literal["absent", "starting", "running", "stopping", "stopped", "deleting"]


@dataclass(frozen=True, slots=True)
class SshAddress:
    host: str
    port: int
    login: str
    host_key: str = ""  # the machine's public host key, as "TYPE BASE64"


@dataclass(frozen=True, slots=True)
class Observation:
    presence: Presence  # "running" only once ssh answers, on a machine that has ssh
    step: str = ""  # what it is busy with, such as "Pulling the image"; each new text becomes an event
    ssh: SshAddress | None = None
    log: str | None = None  # the end of the start-up log; None when it was not read
    script_running: bool = False
    script_exit_code: int | None = None
    # The provider's own note on this machine. When not empty it is stored, and handed back in every later Order.
    handle: Mapping[str, str] = field(default_factory=dict)
