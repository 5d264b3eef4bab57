"""What the first start makes. Later starts bring back nothing that an admin has deleted."""

from django.db import connection
from django.utils.text import slugify

from dashboard.accounts.first_users import ensure_admin
from dashboard.background.computers import this_computer
from dashboard.base.installation import installation
from dashboard.base.transactions import unhurried, writing
from dashboard.catalog.starters import install_starters
from dashboard.inventory.models import Source
from dashboard.inventory.sources import add_source
from dashboard.operations.backups import finish_restore
from scheduler_core.providers.registry import THIS_COMPUTER


@unhurried()
def set_up_once() -> None:
    finish_restore()
    computer = this_computer()
    with writing():
        # SQLite's file is in the data folder, so whoever opens it has the records of its local machines too.
        unowned = {} if connection.vendor == "sqlite" else {"computer": ""}
        Source.objects.filter(kind=THIS_COMPUTER, **unowned).update(computer=computer)
        row = installation()
        if row.set_up:
            return
        ensure_admin()
        install_starters()
        if not Source.objects.filter(name__iexact=THIS_COMPUTER).exists():
            add_source(THIS_COMPUTER, THIS_COMPUTER, {})
        row.set_up = True
        row.save(update_fields=["set_up"])


@unhurried()
def add_this_computer() -> None:
    computer = this_computer()
    with writing():
        if not Source.objects.filter(computer=computer).exists():
            add_source(slugify(f"{THIS_COMPUTER}-{computer}".replace(".", "-"))[:63], THIS_COMPUTER, {})
