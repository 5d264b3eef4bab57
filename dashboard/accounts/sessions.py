"""Django's sessions in the database, stored without the fleet's lock."""

from django.contrib.sessions.backends import db

from dashboard.base.transactions import recording


class SessionStore(db.SessionStore):
    """Its name is part of what signs a session."""

    @recording()
    def save(self, must_create: bool = False) -> None:
        super().save(must_create)

    @recording()
    def delete(self, session_key: str | None = None) -> None:
        super().delete(session_key)
