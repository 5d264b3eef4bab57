"""Refuses a request that is too large, before Django sees it."""

import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from channels.db import database_sync_to_async
from django.conf import settings
from django.db import DatabaseError
from django.http.cookie import parse_cookie
from django.urls import reverse

from dashboard.accounts.tokens import holder_of
from dashboard.base.api_errors import API_PATH
from dashboard.base.refusals import TooLarge
from dashboard.live.viewers import signed_in
from scheduler_core.formats.tabular.raw_files import MAX_FILE_BYTES

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
Application = Callable[[Any, Receive, Send], Awaitable[None]]

FORM_WRAPPING_BYTES = 64 * 1024
_API_UPLOAD_PATH = re.compile(f"{API_PATH}v1/sources/[^/]+/import")


def with_body_limit(application: Application) -> Application:
    """Counts a body as it arrives. Django would first spool all of it to disk, even from a stranger."""
    upload_path = reverse("inventory:import")

    async def limited(scope: Any, receive: Receive, send: Send) -> None:
        takes_file = scope["path"] == upload_path or bool(_API_UPLOAD_PATH.fullmatch(scope["path"]))
        is_upload = takes_file and await _is_from_admin(scope)
        limit = MAX_FILE_BYTES if is_upload else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        capacity = limit + FORM_WRAPPING_BYTES * is_upload

        async def receive_within_limit() -> Any:
            nonlocal capacity
            message = await receive()
            capacity -= len(message.get("body", b""))
            return message if capacity >= 0 else {"type": "http.disconnect"}

        if int(dict(scope["headers"]).get(b"content-length", 0)) <= capacity:
            await application(scope, receive_within_limit, send)
            if capacity >= 0:
                return
        how = "sign in as an admin" if scope["path"] == upload_path else "send an admin’s token"
        advice = f" To import a node file, {how}." if takes_file and not is_upload else ""
        await _refuse(send, over_limit_text(limit) + advice, scope["path"])

    return limited


async def _is_from_admin(scope: Any) -> bool:
    headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
    with suppress(DatabaseError):  # the page reports the outage
        if scope["path"].startswith(API_PATH):
            token = headers.get(b"authorization", "").partition(" ")[2]
            holder = await database_sync_to_async(holder_of, thread_sensitive=False)(token)
            return bool(holder and holder.is_admin)
        key = parse_cookie(headers.get(b"cookie", "")).get(settings.SESSION_COOKIE_NAME, "")
        found = await database_sync_to_async(signed_in, thread_sensitive=False)([key])
        return key in found and bool(found[key].user.is_admin)
    return True


def over_limit_text(limit_bytes: int) -> str:
    return f"That is larger than the limit of {limit_bytes / 2**20:g} MiB."


async def _refuse(send: Send, detail: str, path: str) -> None:
    if path.startswith(API_PATH):
        kind, body = b"application/json", json.dumps({"detail": detail, "code": TooLarge.code})
    else:
        kind, body = b"text/plain", f"{detail} Nothing was changed."
    await send({"type": "http.response.start", "status": TooLarge.status, "headers": [(b"content-type", kind)]})
    await send({"type": "http.response.body", "body": body.encode()})
