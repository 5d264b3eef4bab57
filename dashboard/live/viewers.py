"""Who is behind each socket. Asked before every redraw, so that signing out or losing a role reaches an open page."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from channels.db import database_sync_to_async
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.utils import timezone
from django.utils.crypto import constant_time_compare


@dataclass(frozen=True)
class Viewer:
    user: Any
    project_ids: frozenset[int]


def signed_in(session_keys: Collection[str]) -> dict[str, Viewer]:
    """What `auth.get_user` checks, in three queries for all of them. Those who are signed out are left out."""
    store = SessionStore()
    rows = Session.objects.filter(pk__in=session_keys, expire_date__gt=timezone.now())
    sessions = {key: store.decode(data) for key, data in rows.values_list("session_key", "session_data")}
    user_ids = {session.get(auth.SESSION_KEY) for session in sessions.values()} - {None}
    users = auth.get_user_model().objects.filter(pk__in=user_ids, is_active=True)
    projects = defaultdict(set)
    for user_id, project_id in users.filter(projects__isnull=False).values_list("pk", "projects"):
        projects[user_id].add(project_id)
    viewers = {str(user.pk): Viewer(user, frozenset(projects[user.pk])) for user in users}
    return {
        key: viewer
        for key, session in sessions.items()
        if (viewer := viewers.get(session.get(auth.SESSION_KEY, "")))
        and constant_time_compare(session.get(auth.HASH_SESSION_KEY, ""), viewer.user.get_session_auth_hash())
    }


class Lookups:
    """One `signed_in` for all who ask at about the same time. Nobody gets an answer that was read before they asked."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._next: asyncio.Task[dict[str, Viewer]] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def including(self, session_keys: Collection[str]) -> dict[str, Viewer]:
        self._keys.update(session_keys)
        self._next = self._next or asyncio.create_task(self._look_up())
        return await asyncio.shield(self._next)

    async def _look_up(self) -> dict[str, Viewer]:
        async with self._one_at_a_time:
            keys, self._keys, self._next = self._keys, set(), None
            found: dict[str, Viewer] = await database_sync_to_async(signed_in, thread_sensitive=False)(keys)
            return found
