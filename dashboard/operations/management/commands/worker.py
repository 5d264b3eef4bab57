import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from dashboard.background.computers import this_computer
from dashboard.background.registry import Queue
from dashboard.background.shares import SHARES, THREADS
from dashboard.base.commands import NodeyardCommand
from dashboard.inventory.models import Source
from dashboard.inventory.sources import request_sync
from dashboard.operations.first_start import add_this_computer, set_up_once


class Command(NodeyardCommand):
    help = "Run the background work, beside servers that share a Redis."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--local", action="store_true", help="add this computer as a source, unless it is one")
        parser.add_argument("--concurrency", type=int, default=THREADS, help="its threads (default: %(default)s)")
        parser.add_argument("--queues", default=",".join(Queue), help="those that it serves (default: %(default)s)")

    def handle(self, *, local: bool, concurrency: int, queues: str, **options: Any) -> None:
        names = queues.lower().replace(",", " ").split()
        if not names or not set(names) <= set(Queue):
            raise CommandError(f"--queues takes one or more of {', '.join(Queue)}, with commas between them.")
        if concurrency < SHARES:
            raise CommandError(f"--concurrency must be at least {SHARES}, or one slow source could take all.")
        if not settings.REDIS_URL:
            raise CommandError(
                "A worker needs NODEYARD_REDIS_URL, set for the servers too. "
                "Without Redis, `nodeyard serve` does the background work itself."
            )
        from dashboard.celery import app  # Celery is an extra

        set_up_once()
        if local:
            add_this_computer()
        for source in Source.objects.filter(computer=this_computer()):
            request_sync(source)  # what it can run may have changed while we were away
        self.stdout.write(f"A worker is running on the computer {this_computer()}. Ctrl-C stops it.")
        self.stdout.flush()
        alone = dict.fromkeys(("quiet", "without_gossip", "without_mingle"), True)
        name = f"nodeyard-{os.getpid()}@{this_computer()}"
        app.Worker(hostname=name, concurrency=concurrency, queues=names, **alone).start()
