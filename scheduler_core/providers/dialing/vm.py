"""The way into a virtual machine, which is the same on every cloud: its address, from the server's own network."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from scheduler_core.model.observation import SshAddress, is_loopback
from scheduler_core.model.output import Output, Program
from scheduler_core.providers.dialing.streams import DIAL_SECONDS, direct
from scheduler_core.providers.guest import VM_NOTICE_FILE
from scheduler_core.providers.protocol import AttemptSpec, Dialer, Launcher, Meter, ProviderError

BRIEF_DIAL_SECONDS = 4  # a firewall that drops our packets must not hold a worker for long
EMULATED = "This machine's source points at an emulator, whose addresses are made up, so Nodeyard does not dial it."
_HOST_KEYS = re.compile(r"BEGIN SSH HOST KEY KEYS-----(.*?)-----END SSH HOST", re.DOTALL)
_WHOLE_KEY = re.compile(r"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}(?=\s)")  # the kernel may interrupt


def host_key_on(console: str | None) -> str:
    """As cloud-init prints it at the first boot, or empty. It comes through the cloud's API, so it can be trusted."""
    printed = [key for block in _HOST_KEYS.findall(console or "") for key in _WHOLE_KEY.findall(block)]
    return str(printed[-1]) if printed else ""


class VmLauncher(Launcher):
    console_wait = timedelta(minutes=2)  # for the host key, before the one shown at first contact is trusted

    @property
    @abstractmethod
    def is_emulated(self) -> bool: ...

    def dialer(self, attempt: AttemptSpec, address: SshAddress) -> Dialer:
        return self._dialer(address, DIAL_SECONDS)

    def follow(self, attempt: AttemptSpec, program: Program, offset: int, *, may_start: bool) -> Output | None:
        if not attempt.starts_by_login:
            return None
        from scheduler_core.providers.dialing.programs import follow_by_login

        attempt = replace(attempt, env={**attempt.env, "NODEYARD_NOTICE": VM_NOTICE_FILE})
        return follow_by_login(self, attempt, program, offset, may_start=may_start, logins_read="profile")

    def warn(self, attempt: AttemptSpec, text: str) -> None:
        from scheduler_core.providers.dialing.notice import warn_by_login

        warn_by_login(self, attempt, text)

    def authorize(self, attempt: AttemptSpec) -> str | None:
        return self._change_keys(attempt)

    def measure(self, attempts: Sequence[AttemptSpec]) -> dict[str, Meter]:
        from scheduler_core.providers.dialing.measuring import measure_by_login

        return measure_by_login(self, attempts, in_pods=False)

    def _change_keys(self, attempt: AttemptSpec, unmarked: Collection[str] = ()) -> str:
        if (address := attempt.ssh) is None:
            raise ProviderError("The machine has no address.")
        dialer = self._dialer(address, BRIEF_DIAL_SECONDS)
        if not address.host_key and attempt.started_at and datetime.now(UTC) < attempt.started_at + self.console_wait:
            raise ProviderError("It has not printed its host key on its console yet.")
        from scheduler_core.providers.dialing.key_change import change_keys

        return asyncio.run(change_keys(dialer, address, attempt, unmarked))

    def _dialer(self, address: SshAddress, seconds: float) -> Dialer:
        if self.is_emulated and not is_loopback(address.host):
            raise ProviderError(EMULATED)
        return direct(address.host, address.port, seconds)
