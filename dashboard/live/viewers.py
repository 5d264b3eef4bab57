"""Who is behind each socket. Asked before every redraw, so that signing out or losing a role reaches an open page."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from channels.db import database_sync_to_async
from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.db import DEFAULT_DB_ALIAS
from django.utils import timezone
from django.utils.crypto import constant_time_compare

CACHED_SESSIONS = 4096


@dataclass(frozen=True)
class Viewer:
    """Plain values, since hundreds are read for each change and few are drawn for."""

    pk: int
    username: str
    role: str
    project_ids: frozenset[int]

    @cached_property
    def user(self) -> Any:
        """Its other fields are read on use."""
        known = {"id": self.pk, "username": self.username, "is_active": True, "role": self.role}  # in the model's order
        return auth.get_user_model().from_db(DEFAULT_DB_ALIAS, known, list(known.values()))


# Signatures cost more to check than their rows to read. The secret key is an argument only to be part of a cache's key.
@lru_cache(CACHED_SESSIONS)
def _user_id_and_hash(session_data: str, secret_key: str) -> tuple[int, str]:
    session = SessionStore().decode(session_data)
    return int(session.get(auth.SESSION_KEY, 0)), session.get(auth.HASH_SESSION_KEY, "")


@lru_cache(CACHED_SESSIONS)
def _is_hash_of(session_hash: str, password: str, secret_key: str) -> bool:
    return constant_time_compare(session_hash, auth.get_user_model()(password=password).get_session_auth_hash())


def signed_in(session_keys: Collection[str]) -> dict[str, Viewer]:
    """What `auth.get_user` checks, in two queries for all of them. Those who are signed out are left out."""
    secret_key = settings.SECRET_KEY
    rows = Session.objects.filter(pk__in=session_keys, expire_date__gt=timezone.now()).values_list("pk", "session_data")
    sessions = {key: _user_id_and_hash(data, secret_key) for key, data in rows}
    active = auth.get_user_model().objects.filter(pk__in={pk for pk, _ in sessions.values()}, is_active=True)
    users, projects = {}, defaultdict[int, set[int]](set)
    for pk, *fields, project_id in active.values_list("pk", "username", "role", "password", "projects"):
        users[pk] = fields
        projects[pk] |= {project_id} - {None}
    found = {}
    for key, (pk, session_hash) in sessions.items():
        if pk in users:
            username, role, password = users[pk]
            if _is_hash_of(session_hash, password, secret_key):
                found[key] = Viewer(pk, username, role, frozenset(projects[pk]))
    return found


class Lookups:
    """One read for all who ask at about the same time. Nobody gets an answer that was read before they asked."""

    def __init__(self, read: Callable[[Collection[str]], dict[str, Viewer]]) -> None:
        self._read = read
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
            found: dict[str, Viewer] = await database_sync_to_async(self._read, thread_sensitive=False)(keys)
            return found
