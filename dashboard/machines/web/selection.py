"""Stopping, starting, extending or deleting the machines that are ticked in the list, after one question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from dashboard.accounts.access import UserRequest, require_member
from dashboard.accounts.models import User
from dashboard.base.refusals import Invalid, Refusal
from dashboard.catalog.request_form import with_labels
from dashboard.inventory.revisions import fleet_state
from dashboard.machines.access import managed_machine, why_not_manage
from dashboard.machines.actions.extending import extend_machine
from dashboard.machines.actions.lifecycle import delete_machine, start_machine, stop_machine
from dashboard.machines.models import Machine
from dashboard.machines.scheduling.prices import Quote, quote_for, require_shown_price
from dashboard.machines.web.forms import ExtendForm, LaterEndForm
from dashboard.machines.web.list_filter import ListFilter
from dashboard.machines.web.shown_machine import ShownMachine
from scheduler_core.lifecycle.states import State
from scheduler_core.model.errors import InvalidInput

MOST_AT_ONCE = 100  # their ids are in the question's address, which has to pass a proxy
REPORT = "machines_report"  # in the session, until the list has shown it


def _start(user: User, machine_id: UUID, sent: QueryDict) -> Machine:
    require_shown_price(managed_machine(user, machine_id), sent.get(f"shown_usd_per_hour-{machine_id}"))
    return start_machine(user, machine_id, wait="wait" in sent)


def _extend(user: User, machine_id: UUID, sent: QueryDict) -> Machine:
    machine, own = managed_machine(user, machine_id), sent.copy()
    own["shown_end"] = sent.get(f"shown_end-{machine_id}", "")
    if not (form := ExtendForm(own)).is_valid():
        raise Invalid(str(next(iter(form.errors.values()))[0]))
    is_sent_twice = machine.expires_at == form.new_end
    return machine if is_sent_twice else extend_machine(user, machine_id, form.new_end)


@dataclass(frozen=True)
class Action:
    verb: str
    under_way: str
    done: str
    why_not: Callable[[ShownMachine], str]
    do: Callable[[User, UUID, QueryDict], Machine]
    effect: Callable[[ShownMachine], str] = lambda shown: ""


ACTIONS = {
    "start": Action("Start", "Starting", "started", ShownMachine.why_not_start, _start),
    "stop": Action(
        "Stop",
        "Stopping",
        "stopped",
        ShownMachine.why_not_stop,
        lambda user, machine_id, _: stop_machine(user, machine_id),
        ShownMachine.if_stopped,
    ),
    "extend": Action("Extend", "Extending", "extended", ShownMachine.why_not_extend_now, _extend),
    "delete": Action(
        "Delete",
        "Deleting",
        "deleted",
        ShownMachine.why_not_delete,
        lambda user, machine_id, _: delete_machine(user, machine_id),
        ShownMachine.if_deleted,
    ),
}


@dataclass(frozen=True)
class Row:
    machine: Machine
    obstacle: str
    effect: str = ""
    quote: Quote | None = None
    has_files: bool = False


@require_http_methods(["GET", "POST"])
@never_cache  # Back must not show a question that has been answered
def selected(request: UserRequest) -> HttpResponse:
    require_member(request.user)
    sent = request.POST if request.method == "POST" else request.GET
    if (action := ACTIONS.get(sent.get("action", ""))) is None:
        raise Invalid("Tick some machines in the list, and press Start, Stop, Extend or Delete.")
    ids, listed = _ticked(sent), ListFilter.read(QueryDict(sent.get("list", "")))
    form = LaterEndForm(sent if request.method == "POST" else None) if action is ACTIONS["extend"] else None
    if request.method == "POST" and (form is None or form.is_valid()):
        request.session[REPORT] = _carry_out(request.user, action, ids, sent)
        return redirect(listed.address)
    rows = _rows(request.user, action, ids)
    going = [row for row in rows if not row.obstacle]
    context = {
        "action": action,
        "name": sent["action"],
        "going": going,
        "left_out": [row for row in rows if row.obstacle],
        "gone": len(ids) - len(rows),
        "others": sum(row.machine.launch.owner_id != request.user.pk for row in going),
        "with_files": sum(row.has_files for row in going),
        "stop_caveats": sorted({text for row in going for text in row.machine.caveats if "stop" in text.lower()}),
        "usd_per_hour": sum(row.quote.usd_per_hour or 0 for row in going if row.quote),
        "form": form,
        "list_query": sent.get("list", ""),
        "list_url": listed.address,
    }
    return render(request, "machines/selection.html", context, status=422 if form and form.errors else 200)


def _ticked(sent: QueryDict) -> list[UUID]:
    try:
        ids = list(dict.fromkeys(map(UUID, sent.getlist("machine"))))
    except ValueError:
        raise Invalid("That names a machine by something other than its id. Tick it in the list.") from None
    if not ids:
        raise Invalid("No machine is ticked. Tick one or more in the list.")
    if len(ids) > MOST_AT_ONCE:
        raise Invalid(f"{len(ids):,} machines are ticked, and one action takes at most {MOST_AT_ONCE}.")
    return ids


def _rows(user: User, action: Action, ids: Sequence[UUID]) -> list[Row]:
    found = Machine.objects.for_lists().prefetch_related("source").with_guests().in_bulk(ids)
    rows, fleet = [], fleet_state()
    for machine in (found[one] for one in ids if one in found):
        shown = ShownMachine(machine, user)
        if obstacle := why_not_manage(user, machine) or action.why_not(shown):
            rows.append(Row(machine, obstacle))
        else:
            quote = quote_for(machine, fleet) if action is ACTIONS["start"] and machine.is_paid else None
            rows.append(Row(machine, "", action.effect(shown), quote, shown.has_files))
    return rows


def _carry_out(user: User, action: Action, ids: Sequence[UUID], sent: QueryDict) -> dict[str, object]:
    """Each machine by itself, so that one refusal holds up no other."""
    names = dict(Machine.objects.filter(pk__in=ids).values_list("pk", "name"))
    done: list[str] = []
    waiting: list[str] = []
    refused = []
    for machine_id in ids:
        try:
            machine = action.do(user, machine_id, sent)
        except (Refusal, InvalidInput) as refusal:
            refused.append({"id": str(machine_id), "name": names.get(machine_id), "why": with_labels(str(refusal))})
        else:
            waits = action is ACTIONS["start"] and machine.state == State.WAITING
            (waiting if waits else done).append(machine.name)
    # An extension is complete at once. The rest is carried out in the background.
    heading = "Extended" if action is ACTIONS["extend"] else action.under_way
    groups = [(heading, done), ("Waiting for capacity:", waiting)]
    return {"groups": [group for group in groups if group[1]], "refused": refused, "done": action.done}
