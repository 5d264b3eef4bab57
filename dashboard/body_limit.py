"""Refuses an oversized body as it arrives. Django would first spool all of it to disk, even from a stranger."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings
from django.urls import reverse

from dashboard.base.refusals import TooLarge
from scheduler_core.formats.node_files import MAX_FILE_BYTES

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
Application = Callable[[Any, Receive, Send], Awaitable[None]]

FORM_WRAPPING_BYTES = 64 * 1024


def with_body_limit(application: Application) -> Application:
    upload_path = reverse("inventory:import")

    async def limited(scope: Any, receive: Receive, send: Send) -> None:
        is_upload = scope["path"] == upload_path
        limit = MAX_FILE_BYTES if is_upload else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        room = limit + FORM_WRAPPING_BYTES * is_upload

        async def receive_within_limit() -> Any:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            return message if room >= 0 else {"type": "http.disconnect"}

        if int(dict(scope["headers"]).get(b"content-length", 0)) <= room:
            await application(scope, receive_within_limit, send)
            if room >= 0:
                return
        await _refuse(send, f"That is larger than the limit of {limit / 2**20:g} MiB.", scope["path"])

    return limited


async def _refuse(send: Send, detail: str, path: str) -> None:
    if path.startswith("/api/"):
        kind, body = b"application/json", json.dumps({"detail": detail, "code": TooLarge.code})
    else:
        kind, body = b"text/plain", f"{detail} Nothing was changed."
    await send({"type": "http.response.start", "status": TooLarge.status, "headers": [(b"content-type", kind)]})
    await send({"type": "http.response.body", "body": body.encode()})
