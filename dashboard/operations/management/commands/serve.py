import errno
import socket
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

import uvicorn
from django.conf import settings
from django.core.management import CommandError

from dashboard.accounts.first_users import ADMIN_NAME
from dashboard.accounts.models import User
from dashboard.accounts.sign_in_links import make_link
from dashboard.base.commands import NodeyardCommand
from dashboard.base.installation import installation, site_url
from dashboard.gateway.connections import MAX_MESSAGE_BYTES
from dashboard.inventory.models import Source
from dashboard.inventory.sources import request_sync
from dashboard.operations.first_start import set_up_once
from dashboard.overview.demo import add_demo

EVERY_ADDRESS = ("0.0.0.0", "::", "")


class Command(NodeyardCommand):
    help = "Run the site and, without Redis, the background work."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="the port to listen on (default: %(default)s)")
        parser.add_argument("--demo", action="store_true", help="add a simulated fleet, as the source demo")

    def handle(self, *args: Any, host: str, port: int, demo: bool, **options: Any) -> None:
        listener = _listen(host, port)
        set_up_once()
        if demo:
            add_demo()
        _remember_address(host, listener.getsockname()[1])
        if not settings.REDIS_URL:
            for source in Source.objects.all():
                request_sync(source)  # what it can run may have changed while we were away
        self._greet(host)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(server_config()).run([listener])

    def _greet(self, host: str) -> None:
        self.stdout.write(f"Nodeyard is at {site_url()}/ and keeps its data in {settings.DATA_DIR}")
        if settings.REDIS_URL:
            self.stdout.write("Redis is set, so nothing is launched or read until `nodeyard worker` runs too.")
        if host in EVERY_ADDRESS and not settings.SITE_URL:
            self.stdout.write("To open it from other computers, set NODEYARD_URL to the address that they will use.")
        admin = User.objects.filter(username=ADMIN_NAME, is_active=True).first()
        if admin and not (admin.password and admin.has_usable_password()):
            self.stdout.write(f"Sign in as admin with this single-use link:\n\n    {make_link(admin)}\n")
        self.stdout.write("Ctrl-C stops the server. Machines keep running.")
        self.stdout.flush()


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise CommandError(f"--port must be from 1 to 65535, not {port}.")
    try:
        choices = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = choices[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            other = port + 1
            raise CommandError(
                f"Port {port} is in use. Stop what is using it, or take another: "
                f"nodeyard serve --port {other}, or make run PORT={other}"
            ) from None
        raise CommandError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port."
        ) from None
    # Accepted sockets inherit it. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _remember_address(host: str, port: int) -> None:
    """So that `nodeyard login` prints a link to this server even when NODEYARD_URL is not set."""
    name = "localhost" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(name)
    row = installation()
    row.last_served_at = f"http://{name}:{port}"
    row.save(update_fields=["last_served_at"])


def server_config() -> uvicorn.Config:
    return uvicorn.Config(
        "dashboard.asgi:application",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        reset_contextvars=True,  # or a request can inherit those of the one before it on its connection
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,  # pages' updates are compressed already, and a tunnel's bytes cannot be
        timeout_graceful_shutdown=5,
    )
