"""The HTTP API: each app's routes under one token check and one shape of error."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from ninja import NinjaAPI, Swagger

from dashboard.accounts import api as accounts
from dashboard.accounts.tokens import TokenAuth
from dashboard.alerts import api as alerts
from dashboard.base.api_errors import (
    QuickJsonRenderer,
    StrictJsonParser,
    add_error_handlers,
    refuse_unknown_parameters,
    unauthorized_reply,
)
from dashboard.catalog import api as catalog
from dashboard.catalog.tenancy import api as tenancy
from dashboard.composer.exchange import api as exchange
from dashboard.gateway import api as gateway
from dashboard.inventory.web import api as inventory
from dashboard.inventory.web import import_api
from dashboard.machines.web import api as machines
from dashboard.machines.web import sweeps
from dashboard.notifications import api as notifications
from dashboard.overview.usage import api as usage
from dashboard.search import api as search
from dashboard.teams.audit import api as audit
from dashboard.teams.people import api as people
from dashboard.teams.projects import api as projects
from dashboard.timeline import api as timeline

token_auth = TokenAuth()


def _for_users(view: Callable[..., HttpResponse]) -> Any:
    """The API's description is open to a token, and to a signed-in browser."""

    @require_safe
    def guarded(request: HttpRequest) -> HttpResponse:
        if request.user.is_authenticated or token_auth(request):
            return view(request)
        return unauthorized_reply() if request.path.endswith(".json") else redirect_to_login(request.path)

    return guarded


api = NinjaAPI(
    title="Nodeyard",
    version="1",
    auth=token_auth,
    parser=StrictJsonParser(),
    renderer=QuickJsonRenderer(),
    # By default the page would send the description's address to an online validator, and put a link inside each
    # route's button, where a screen reader does not reach it.
    docs=Swagger(settings={"validatorUrl": None, "deepLinking": False}),
    docs_decorator=_for_users,
)
add_error_handlers(api)
for app in (
    accounts,
    search,
    machines,
    sweeps,
    gateway,
    catalog,
    tenancy,
    exchange,
    inventory,
    import_api,
    projects,
    people,
    audit,
    notifications,
    alerts,
    usage,
    timeline,
):
    refuse_unknown_parameters(app.router)
    api.add_router("", app.router)
