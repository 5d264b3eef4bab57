from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode
from uuid import UUID

from asgiref.sync import async_to_sync
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from dashboard.accounts.access import UserRequest
from dashboard.accounts.models import User
from dashboard.base.refusals import Conflict, Forbidden, Invalid, NotFound
from dashboard.gateway import guests
from dashboard.gateway.app_proxy.origins import AppOrigin
from dashboard.gateway.app_proxy.tickets import link_into
from dashboard.gateway.app_starting.starting import look_at
from dashboard.gateway.client_names import client_name
from dashboard.gateway.routes import NotRunningYet, Route, Unreachable, require_running, route_to
from dashboard.machines.access import entered_machine, find_machine
from dashboard.machines.actions.lifecycle import record_on
from dashboard.machines.models import Machine
from scheduler_core.model.requests.apps import JUPYTER

PORTS = range(1, 2**16)
_NO_PORT = "A port is a number from 1 to 65535."


class _VsCodeRedirect(HttpResponseRedirect):
    allowed_schemes = ["vscode"]


@require_safe
def terminal(request: UserRequest, machine_id: UUID) -> HttpResponse:
    return render(request, "gateway/terminal.html", {"machine": entered_machine(request.user, machine_id)})


@require_safe
def choose_port(request: UserRequest, machine_id: UUID) -> HttpResponse:
    """A form may not be sent on to another origin, so this answers with a page that moves on by itself."""
    machine, typed = entered_machine(request.user, machine_id), request.GET.get("port", "").strip().removeprefix(":")
    if not (typed.isascii() and typed.isdecimal() and len(typed) < 6 and int(typed) in PORTS):
        raise Invalid(_NO_PORT)
    return render(request, "gateway/to_port.html", {"machine": machine, "port": int(typed)})


@require_safe
@never_cache
def open_port(request: UserRequest, machine_id: UUID, port: int) -> HttpResponse:
    machine = entered_machine(request.user, machine_id)
    if port not in PORTS:
        raise NotFound(_NO_PORT)
    require_running(machine)
    # With a path it comes from a bookmark or an old tab, and the app may have ended since.
    apps = machine.launch.request.machine.apps or ()
    if "path" in request.GET and (app := next((one for one in apps if one.port == port and one.command), None)):
        return redirect(f"{reverse('gateway:app', args=[machine.id, app.name])}?{request.GET.urlencode()}")
    if link := _link(request, machine, str(port), port):
        return redirect(link)
    return render(request, "gateway/app.html", {"name": f"Port {port}"} | _forwarding(request, machine, port))


@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def open_app(request: UserRequest, machine_id: UUID, name: str) -> HttpResponse:
    """The page posts until the app answers. Only its first post, and a press of Try again, start the app."""
    machine = entered_machine(request.user, machine_id)
    app = next((one for one in machine.launch.request.machine.apps or () if one.name == name), None)
    if app is None:
        raise NotFound(f"{machine.name} has no app of that name.")
    context: dict[str, Any] = {"machine": machine, "name": app.name, "app": app, "starts": True}
    if request.method != "POST":
        return render(request, "gateway/app.html", context)
    try:
        status = async_to_sync(look_at)(route_to(machine), app, may_start="starts" in request.POST)
    except NotRunningYet as reason:
        return render(request, "gateway/app.html#status", context | {"reason": reason})
    except (Conflict, Unreachable) as problem:
        return render(request, "gateway/app.html#status", context | {"problem": problem})
    if status.was_started:
        record_on(machine, "started an app in", app.name)
    if status.is_ready and status.port:
        if link := _link(request, machine, str(app.port or JUPYTER), status.port, status.token):
            return HttpResponseClientRedirect(link)
        context |= _forwarding(request, machine, status.port, status.token)
    # What the app lacks may be just what the start-up script installs, so it is started again when that has ended.
    # Its failure may be seen only after that, so the page remembers that the script ran when it began.
    awaits_script = machine.script_running or ("awaits_script" in request.POST and "starts" not in request.POST)
    starts = awaits_script and status.has_failed and not machine.script_running
    context |= {"status": status, "starts": starts, "awaits_script": awaits_script}
    return render(request, "gateway/app.html#status", context)


def _link(request: UserRequest, machine: Machine, label: str, port: int, token: str = "") -> str | None:
    if (origin := AppOrigin.beside(request.get_host(), label, machine.id)) is None:
        return None
    return link_into(origin, request.session.session_key or "", port, token, request.GET.get("path", ""))


def _forwarding(request: UserRequest, machine: Machine, port: int, token: str = "") -> dict[str, Any]:
    name = client_name(machine, is_owner=machine.launch.owner_id == request.user.pk)
    local_port = port if port >= 1024 else port + 8000  # only root may listen on a lower one
    line = f"nyard forward {name} {port}" + ("" if local_port == port else f" --local-port {local_port}")
    return {"machine": machine, "forward_line": line, "port": local_port, "token": token}


@require_safe
def open_vscode(request: UserRequest, machine_id: UUID) -> HttpResponse:
    machine = entered_machine(request.user, machine_id)
    route, name = route_to(machine), client_name(machine, is_owner=machine.launch.owner_id == request.user.pk)
    home = "/" if route.why_no_login else async_to_sync(_home_folder)(route)
    return _VsCodeRedirect(f"vscode://vscode-remote/ssh-remote+{name}.nyard{quote(home)}")


async def _home_folder(route: Route) -> str:
    from scheduler_core.providers.dialing.login import output_of

    async with route.log_in() as connection:
        said = await output_of(connection, "echo; pwd", "", most_bytes=64 * 1024, seconds=10)
    last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
    return last_line if last_line.startswith("/") and len(last_line) < 500 else "/"


@require_POST
def add_guest(request: UserRequest, machine_id: UUID) -> HttpResponse:
    """A refused name goes back into its box."""
    typed = urlencode({"guest": request.POST.get("username", "")[:150]})
    return _change_guests(request, machine_id, guests.add_guest, if_refused=f"?{typed}")


@require_POST
def remove_guest(request: UserRequest, machine_id: UUID) -> HttpResponse:
    return _change_guests(request, machine_id, guests.remove_guest)


def _change_guests(
    request: UserRequest, machine_id: UUID, change: Callable[[User, UUID, str], Machine], if_refused: str = ""
) -> HttpResponse:
    machine = find_machine(machine_id)
    try:
        change(request.user, machine_id, request.POST.get("username", ""))
    except (Conflict, Forbidden, Invalid, NotFound) as refusal:
        if machine.launch.owner_id != request.user.pk:
            raise
        messages.warning(request, str(refusal))
        return redirect(machine.get_absolute_url() + if_refused)
    return redirect(machine)
