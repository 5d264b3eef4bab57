"""How a sign-in on the dashboard carries over to one app's origin: a ticket in a link, which becomes a cookie there.

Both are sealed, and are good for that one app and only for as long as the sign-in itself.
The built-in JupyterLab's random port and token travel in the ticket, so it works the same through `nyard forward`.
"""

import time
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from pydantic import TypeAdapter, ValidationError

from dashboard.accounts.rate_limits import Rate
from dashboard.base.encryption import decrypt, encrypt
from dashboard.base.refusals import Conflict, Forbidden, TooFast
from dashboard.gateway.app_proxy.origins import AppOrigin

ENTRANCE = "/.nodeyard/enter"
TICKET_SECONDS = 60
_SPENT = "This link has been used, or is too old."
_ONCE = Rate("app-ticket", 1, 2 * TICKET_SECONDS, _SPENT)


@dataclass(frozen=True)
class Ticket:
    origin: str
    session_key: str = field(repr=False)
    port: int
    app_token: str = field(default="", repr=False)  # the built-in app's own, which we send along for the browser
    expires_at: float | None = None  # None in a cookie


_TICKET = TypeAdapter(Ticket)


def link_into(origin: AppOrigin, session_key: str, port: int, app_token: str, path: str) -> str:
    ticket = Ticket(origin.url, session_key, port, app_token, time.time() + TICKET_SECONDS)
    return f"{origin.url}{ENTRANCE}?{urlencode({'ticket': _sealed(ticket), 'path': path})}"


def redeem(origin: AppOrigin, sealed: str) -> Ticket:
    ticket = _opened(origin, sealed)
    if ticket is None or ticket.expires_at is None or ticket.expires_at < time.time():
        raise Forbidden(_SPENT)
    try:
        _ONCE.count(ticket.origin, repr(ticket.expires_at))  # not by its text, which has several spellings
    except TooFast:
        raise Forbidden(_SPENT) from None
    return ticket


def cookie_name(origin: AppOrigin) -> str:
    """With the prefix, no page on a sibling name can plant one."""
    return "__Host-nodeyard_app" if origin.is_secure else "nodeyard_app"


def cookie_header(origin: AppOrigin, ticket: Ticket) -> str:
    secure = "; Secure" if origin.is_secure else ""
    return f"{cookie_name(origin)}={_sealed(replace(ticket, expires_at=None))}; Path=/; HttpOnly; SameSite=Lax{secure}"


def from_cookie(origin: AppOrigin, sealed: str) -> Ticket | None:
    ticket = _opened(origin, sealed)
    return ticket if ticket and ticket.expires_at is None else None


def _sealed(ticket: Ticket) -> str:
    return encrypt(_TICKET.dump_json(ticket).decode(), purpose="app-ticket")


def _opened(origin: AppOrigin, sealed: str) -> Ticket | None:
    try:
        ticket = _TICKET.validate_json(decrypt(sealed, purpose="app-ticket"))
    except (Conflict, ValidationError, ValueError):
        return None
    return ticket if ticket.origin == origin.url else None
