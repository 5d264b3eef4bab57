import asyncio
import re
import shlex
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dashboard.gateway.routes import Route, Unreachable
from dashboard.machines.logs import without_escapes
from scheduler_core.model.requests.apps import App

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

WAIT_SECONDS = 2  # for the port, in one look
SCRIPT_SECONDS = 20
MAX_REPORT_BYTES = 64 * 1024
# A login may print anything first.
_REPORT = re.compile(r"^nodeyard-app (\w+) (?:([1-9][0-9]{0,4}) ([0-9a-f]{48}))?\n", re.MULTILINE)


@dataclass(frozen=True)
class AppStatus:
    port: int | None
    token: str = field(default="", repr=False)
    is_ready: bool = False
    was_started: bool = False  # by this look
    is_running: bool = False
    exit_code: int | None = None
    output: str = ""

    @property
    def has_failed(self) -> bool:
        """A command that ends with 0 may have left the app running behind it."""
        return not (self.is_ready or self.is_running or self.exit_code == 0)


async def look_at(route: Route, app: App, *, may_start: bool) -> AppStatus:
    async with route.log_in() as connection:
        if app.port and await _answers(connection, app.port):
            return AppStatus(app.port, is_ready=True)
        if command := _command_of(app):
            status = await _run_script(connection, app, command, may_start)
        else:
            status = AppStatus(app.port, is_running=True)  # by the start-up script, or by hand
        give_up_at = time.monotonic() + WAIT_SECONDS
        while status.port and status.is_running and time.monotonic() < give_up_at:
            if await _answers(connection, status.port):
                return replace(status, is_ready=True)
            await asyncio.sleep(0.2)
        return status


def _command_of(app: App) -> str | None:
    return shlex.join(["exec", "sh", "-c", _script("jupyter.sh")]) if app.is_built_in else app.command


def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


async def _answers(connection: "SSHClientConnection", port: int) -> bool:
    from scheduler_core.providers.dialing.login import BROKEN

    with suppress(*BROKEN):
        _, writer = await asyncio.wait_for(connection.open_connection("localhost", port), WAIT_SECONDS)
        writer.close()
        return True
    return False


async def _run_script(connection: "SSHClientConnection", app: App, command: str, may_start: bool) -> AppStatus:
    from scheduler_core.providers.dialing.login import output_of

    given = {"name": app.name, "command": command, "may_start": "yes" if may_start else ""}
    script = "".join(f"{name}={shlex.quote(value)}\n" for name, value in given.items()) + _script("start.sh")
    said = (await output_of(connection, "sh", script, MAX_REPORT_BYTES, SCRIPT_SECONDS)).decode(errors="replace")
    if not (report := _REPORT.search(said)):
        raise Unreachable(f"The machine could not start {app.name}. It needs sh, and a home folder with free space.")
    state, port, token = report.groups("")
    own_port = int(port) if port and int(port) < 2**16 else None
    return AppStatus(
        app.port or own_port,
        token if app.is_built_in else "",
        was_started=state == "started",
        is_running=state in ("started", "running"),
        exit_code=int(state) if re.fullmatch("[0-9]{1,3}", state) else None,
        output=without_escapes(said[report.end() :]),
    )
