"""What every way of signing in shares, and the limits on guessing.

No limit goes by a user's name alone, or anyone could lock that user out. A browser in which a user has signed in before
has a count of its own, so that guesses from the same address do not lock them out either.
"""

import ipaddress
from datetime import timedelta

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends import db
from django.http import HttpRequest, HttpResponse

from dashboard.accounts.audit import record
from dashboard.accounts.digests import new_secret
from dashboard.accounts.models import User
from dashboard.accounts.rate_limits import Rate
from dashboard.base.transactions import lock_row, recording

CAME_BY_LINK = "came_by_link"  # in the session
BROWSER_COOKIE = "nodeyard_browser"
BROWSER_KNOWN_FOR = timedelta(days=365)
WINDOW_SECONDS = 300

PASSWORDS_FOR_ONE_USER = Rate(
    "password", 10, WINDOW_SECONDS, "That was too many tries for this user.", guards_password=True
)
TRIES_FROM_ONE_ADDRESS = Rate("sign-in", 100, WINDOW_SECONDS, "That was too many tries from your network.")
DEAD_LINKS = Rate("link", 30, WINDOW_SECONDS, "That was too many links that do not work.")


class SessionStore(db.SessionStore):
    """Django's, without the fleet's lock. The class's name is part of what signs a session."""

    @recording()
    def save(self, must_create: bool = False) -> None:
        super().save(must_create)

    @recording()
    def delete(self, session_key: str | None = None) -> None:
        super().delete(session_key)


def network_of(request: HttpRequest) -> str:
    """The server has already put a trusted proxy's X-Forwarded-For here. One IPv6 client has a whole /64."""
    try:
        address = ipaddress.ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return ""
    if isinstance(address, ipaddress.IPv4Address):
        return str(address)
    return str(address.ipv4_mapped or ipaddress.ip_network((int(address), 64), strict=False))


def count_password_try(request: HttpRequest, typed_name: str) -> None:
    """Before the password is checked, so that guesses sent at once cannot pass the limit."""
    name = User.normalize_username(typed_name.strip()).casefold()
    if browser := request.get_signed_cookie(BROWSER_COOKIE, "", salt=name, max_age=BROWSER_KNOWN_FOR):
        PASSWORDS_FOR_ONE_USER.count(browser, name)
    else:
        TRIES_FROM_ONE_ADDRESS.count(network_of(request))
        PASSWORDS_FOR_ONE_USER.count(network_of(request), name)


@recording()
def sign_in(request: HttpRequest, user: User, means: str, reply: HttpResponse) -> HttpResponse:
    lock_row(User, user.pk)
    auth.login(request, user)
    record("signed in", detail=f"With {means}")
    reply.set_signed_cookie(
        BROWSER_COOKIE,
        new_secret(),
        salt=user.username.casefold(),
        max_age=BROWSER_KNOWN_FOR,
        path="/accounts/",
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return reply
