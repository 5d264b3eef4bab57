"""Single-use links that sign a user in without a password."""

from datetime import timedelta

from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from dashboard.accounts.access import require_active
from dashboard.accounts.audit import record
from dashboard.accounts.digests import digest_of, new_secret
from dashboard.accounts.models import SignInLink, User
from dashboard.base.installation import site_url
from dashboard.base.transactions import writing

LIFETIME = timedelta(hours=24)
INVITATION_LIFETIME = timedelta(days=7)


def make_link(user: User) -> str:
    """Opening it signs in."""
    return _make(user, "a sign-in link", "accounts:link", LIFETIME)


def make_welcome_link(user: User) -> str:
    """An invitation or, for someone who has signed in before, a reset link. It replaces their earlier links.

    It takes a press of a button, so a chat program's preview does not use it up.
    """
    user.sign_in_links.all().delete()
    kind, lifetime = ("a reset link", LIFETIME) if user.last_login else ("an invitation link", INVITATION_LIFETIME)
    return _make(user, kind, "accounts:welcome", lifetime)


def _make(user: User, kind: str, route: str, lifetime: timedelta) -> str:
    secret, now = new_secret(), timezone.now()
    path = reverse(route, args=[secret])  # in a command this imports every view, which must not hold the fleet's lock
    with writing():
        require_active(user)
        SignInLink.objects.filter(expires_at__lte=now).delete()
        user.sign_in_links.create(digest=digest_of(secret), expires_at=now + lifetime)
        record(f"made {kind} for", user.username)
    return site_url() + path


def _working(secret: str) -> QuerySet[SignInLink]:
    return SignInLink.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now(), user__is_active=True)


def user_of(secret: str) -> User | None:
    """None if the link is used, expired or unknown."""
    link = _working(secret).select_related("user").first()
    return link.user if link else None


def use_up(secret: str) -> bool:
    """Of two requests that race, only one deletes the row."""
    return bool(_working(secret).delete()[0])
