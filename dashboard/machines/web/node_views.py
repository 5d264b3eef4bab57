from datetime import datetime

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.base.fingerprints import require_unchanged, seen_in
from dashboard.base.refusals import Conflict, Invalid
from dashboard.base.transactions import writing
from dashboard.inventory.overlays import notes_of
from dashboard.machines.access import find_node
from dashboard.machines.actions.maintenance import ACTIONS, act_on_node, annotate_node, drain_node
from dashboard.machines.web.forms import DrainForm, NotesForm


@require_http_methods(["GET", "POST"])
def maintenance(request: UserRequest, node_id: int) -> HttpResponse:
    """Shows what a drain would do, and takes the node page's buttons."""
    require_admin(request.user)
    if request.method == "GET" or request.POST.get("action") == "drain":
        return _drain(request, node_id)
    action = next((known for known in ACTIONS if known == request.POST.get("action")), None)
    if action is None:
        raise Invalid(f"The action must be one of drain, {', '.join(ACTIONS)}.")
    act_on_node(request.user, node_id, action)
    return redirect("search:node", node_id)


def _drain(request: UserRequest, node_id: int) -> HttpResponse:
    """A GET with times previews them. The button sends back the times and the fingerprint of what it showed."""
    given = request.POST if request.method == "POST" else request.GET
    form, refusal = DrainForm(given), None
    if form.is_valid() and request.method == "POST":
        try:
            drain_node(request.user, node_id, form.window, request.POST.get("seen"))
            return redirect("search:node", node_id)
        except Conflict as conflict:
            refusal = conflict
    times = {
        name: value.isoformat() if isinstance(value, datetime) else value or ""
        for name, value in form.cleaned_data.items()
    }
    context = {"view": find_node(node_id), "form": form, "times": times, "refusal": refusal}
    context["choosing"] = bool(form.errors) or "choose" in given
    status = refusal.status if refusal else 422 if form.errors else 200
    return render(request, "machines/drain.html", context, status=status)


@require_http_methods(["GET", "POST"])
def notes(request: UserRequest, node_id: int) -> HttpResponse:
    require_admin(request.user)
    view = find_node(node_id)
    stored = notes_of(node_id)
    form = NotesForm(stored, request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            with writing():
                require_unchanged(request.POST, notes_of(node_id).model_dump())
                annotate_node(request.user, node_id, form.notes)
            return redirect("search:node", node_id)
        except Conflict as refusal:
            form.add_error(None, str(refusal))
    seen = seen_in(request.POST, stored.model_dump())
    return render(request, "machines/node_notes.html", {"view": view, "form": form, "seen": seen})
