"""Tells a person's work in a terminal or an app from what an open tab does by itself."""

import asyncio
import re
import time
from contextlib import suppress
from uuid import UUID

from dashboard.gateway.connections import Connection
from dashboard.gateway.passes import NoDatabase, in_thread
from dashboard.machines.idleness import note_work

PAUSE_SECONDS = 10  # between two writes for one machine
_READING = ("GET", "HEAD", "OPTIONS")
# Sent on a timer: JupyterLab's layout, TensorBoard's data, RStudio's events, and the polling of Socket.IO and Gradio.
_POLLED = re.compile(r"/lab/api/workspaces|/data/plugin/|/events/get_events|/(socket|engine)\.io/|heartbeat|/ping/?$")
_KEEP_ALIVE = re.compile(rb"\b(ping|pong|heartbeat|keep_?-?alive)\b", re.IGNORECASE)
_SHORT_BYTES = 200  # no keep-alive is longer
_BARE_FRAME_BYTES = 16  # or less: a header with nothing in it, as Socket.IO's keep-alive is
# Of a notebook's messages to its kernel. The others ask for its state, as at each reconnect.
_KERNEL_WORK = re.compile(rb'"msg_type": ?"(execute_request|input_reply|complete_request|inspect_request|comm_msg)"')
# Of VS Code's, which never cease: an edit, a move of the cursor or of the view, and a key in its terminal.
_EDITOR_WORK = re.compile(rb"\$(acceptModelChanged|acceptEditorPropertiesChanged|input)")
# What a terminal answers by itself: where its cursor is, what it is, and that it has gained or lost the focus.
_TERMINALS_OWN = re.compile(rb"(\x1b\[[?>]?[0-9;]*[RcIOn])*")

_noted_at: dict[UUID, float] = {}
_writes: set[asyncio.Task[None]] = set()


def is_working_request(client: Connection) -> bool:
    if client.scope["type"] != "http":
        return False
    return client.is_navigation or (client.scope["method"] not in _READING and not _POLLED.search(client.scope["path"]))


def is_working_message(client: Connection, message: bytes | str) -> bool:
    """From a browser to an app. What is not known to be a keep-alive counts, so that no work is taken for idleness."""
    start = message[:2000].encode(errors="replace") if isinstance(message, str) else message[:2000]
    path = client.scope["path"]
    if b"reconnectionToken=" in client.scope["query_string"]:
        return bool(_EDITOR_WORK.search(start))
    if "/api/kernels/" in path:
        return bool(_KERNEL_WORK.search(start))
    if "/terminals/websocket/" in path:
        return start.startswith(b'["stdin"')
    return len(start) > _BARE_FRAME_BYTES and not (len(start) <= _SHORT_BYTES and _KEEP_ALIVE.search(start))


def is_typing(keys: bytes) -> bool:
    return not _TERMINALS_OWN.fullmatch(keys)


def saw_work(machine_id: UUID) -> None:
    """Returns at once, so that no key waits for the database."""
    now = time.monotonic()
    if machine_id in _noted_at and now - _noted_at[machine_id] < PAUSE_SECONDS:
        return
    for old in [key for key, at in _noted_at.items() if now - at >= PAUSE_SECONDS]:
        del _noted_at[old]
    _noted_at[machine_id] = now
    _writes.add(task := asyncio.create_task(_write(machine_id)))
    task.add_done_callback(_writes.discard)


async def _write(machine_id: UUID) -> None:
    with suppress(NoDatabase):
        await in_thread(note_work, machine_id)
