from collections.abc import Callable
from typing import Any

from django.contrib.sessions.models import Session

from dashboard.accounts.access import UserRequest
from dashboard.base.transactions import lock_row, recording


def update_session(request: UserRequest, name: str, change: Callable[[Any], Any]) -> None:
    """Stores one entry at once. `change` gets its stored value, or None.

    Django saves a whole session as its request found it, so a slow request would undo what a later one kept.
    """
    session, was_modified = request.session, request.session.modified
    with recording():
        lock_row(Session, session.session_key)
        stored = type(session)(session.session_key)
        stored[name] = session[name] = change(stored.get(name))
        stored.save()
    session.modified = was_modified
