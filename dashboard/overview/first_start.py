"""What the first start makes. Later starts bring back nothing that an admin has deleted."""

from dashboard.accounts.first_users import ensure_admin
from dashboard.base.installation import installation
from dashboard.base.transactions import writing
from dashboard.catalog.starters import install_starters
from dashboard.inventory.models import Source
from dashboard.inventory.sources import add_source


def set_up_once() -> None:
    with writing():
        row = installation()
        if row.set_up:
            return
        ensure_admin()
        install_starters()
        if not Source.objects.filter(name__iexact="local").exists():
            add_source("local", "local", {})
        row.set_up = True
        row.save(update_fields=["set_up"])
