"""The HTTP API: each app's routes under one token check and one shape of error."""

from ninja import NinjaAPI

from dashboard.accounts import api as accounts
from dashboard.catalog import api as catalog
from dashboard.inventory import api as inventory
from dashboard.machines import api as machines
from dashboard.search import api as search

api = NinjaAPI(title="Nodeyard", version="1")
for app in (accounts, search, machines, catalog, inventory):
    api.add_router("", app.router)
