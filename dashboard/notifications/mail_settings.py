"""Turns NODEYARD_EMAIL_URL and NODEYARD_EMAIL_FROM into Django's mail settings."""

from dataclasses import dataclass, field
from email.utils import formataddr, getaddresses
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

# No smtps: django-environ takes it for STARTTLS, and most other programs for TLS from the first byte.
DEFAULT_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}
# It does not repeat the value, which may hold a password.
BAD_URL = (
    "NODEYARD_EMAIL_URL is not a mail server's address. Write it as smtp+tls://USER:PASSWORD@HOST:PORT for STARTTLS, "
    "with smtp+ssl:// for TLS from the start, or with smtp:// for no encryption. "
    "Percent-encode any of / ? # in the user and the password."
)


@dataclass(frozen=True, slots=True)
class MailServer:
    host: str = ""  # empty when no mail is sent
    port: int = 0
    user: str = ""
    password: str = field(default="", repr=False)
    use_tls: bool = False
    use_ssl: bool = False
    sender: str = ""


def mail_server(url: str, sender: str) -> MailServer:
    """A bad value ends the program with one sentence, since this runs before any command can catch an error."""
    if not (url := url.strip()):
        return MailServer()
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise SystemExit(BAD_URL) from None
    if (
        parts.scheme not in DEFAULT_PORTS
        or not parts.hostname
        or parts.path.strip("/")
        or parts.query
        or parts.fragment
    ):
        raise SystemExit(BAD_URL)
    config = environ.Env.email_url_config(url)
    return MailServer(
        host=config["EMAIL_HOST"],
        port=port or DEFAULT_PORTS[parts.scheme],
        user=config["EMAIL_HOST_USER"] or "",
        password=config["EMAIL_HOST_PASSWORD"] or "",
        use_tls="EMAIL_USE_TLS" in config,
        use_ssl="EMAIL_USE_SSL" in config,
        sender=_checked_sender(sender),
    )


def _checked_sender(sender: str) -> str:
    try:
        [(name, address)] = getaddresses([" ".join(sender.split())])
        validate_email(address)
        return formataddr((name, address))
    except (ValidationError, ValueError):
        raise SystemExit(
            "NODEYARD_EMAIL_FROM must be the address that mail comes from, such as nodeyard@example.org, "
            "because NODEYARD_EMAIL_URL is set."
        ) from None
