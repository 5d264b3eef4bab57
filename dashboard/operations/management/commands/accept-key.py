from argparse import ArgumentParser
from typing import Any

from django.contrib.sessions.models import Session

from dashboard.accounts.audit import record
from dashboard.alerts.models import Channel
from dashboard.base.commands import NodeyardCommand
from dashboard.base.encryption import decrypt
from dashboard.base.installation import installation, key_proof
from dashboard.base.models import Installation
from dashboard.base.refusals import Conflict
from dashboard.base.transactions import writing
from dashboard.inventory.models import Source
from dashboard.machines.models import Launch


class Command(NodeyardCommand):
    help = "Go on with a new secret key, after the old one was lost."
    checks_key = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--yes", action="store_true", help="do it; without this, only say what it costs")

    def handle(self, *, yes: bool, **options: Any) -> None:
        if installation().key_proof in ("", key_proof()):
            self.stdout.write("This is the installation's secret key already.")
            return
        sources = [source.name for source in Source.objects.all() if _is_unreadable(source.encrypted_secrets)]
        channels = [channel.name for channel in Channel.objects.all() if _is_unreadable(channel.encrypted_address)]
        keys = sum(map(_is_unreadable, Launch.objects.values_list("encrypted_key", flat=True)))
        self.stdout.write(
            "With the new key, everyone signs in again. Passwords, API tokens and machines stay.\n"
            f"Sources whose secrets an admin must enter again: {', '.join(sources) or 'none'}.\n"
            f"Alert channels whose address an admin must enter again: {', '.join(channels) or 'none'}.\n"
            f"Generated ssh keys that can no longer be downloaded: {keys:,}."
        )
        if not yes:
            raise Conflict("Nothing was changed. Stop every server and worker, then run: nodeyard accept-key --yes")
        # What was encrypted is kept, in case the old key turns up.
        with writing():
            Installation.objects.update(key_proof=key_proof())
            Session.objects.all().delete()
            record("accepted a new secret key")
        self.stdout.write("The new key is accepted. Give it to every server and worker.")


def _is_unreadable(encrypted: str) -> bool:
    try:
        return bool(encrypted) and not decrypt(encrypted)
    except Conflict:
        return True
