"""The composer's buttons. Each gets the checked form and its own value, and leads elsewhere or says what it did."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.base.refusals import Invalid
from dashboard.composer.admin_forms import spelt_out
from dashboard.composer.draft import ENV, START, UNTIL
from dashboard.composer.exchange.export_views import to_export_page
from dashboard.composer.forms import ComposerForm
from dashboard.composer.saved import delete_query, find_query, overwrite_query, save_query
from dashboard.composer.sessions import update_session
from dashboard.machines.actions.launch import LaunchRequest
from dashboard.machines.scheduling.prices import shown_offer, shown_price
from dashboard.machines.web.from_pages import launch_from_page

NEW_TEMPLATE = "composer.new_template"  # in the session, since it may hold a script


def _launch_on(request: UserRequest, form: ComposerForm, node: str) -> HttpResponse:
    return launch_from_page(request, replace(_asked(form), count=1, node=_node_id(node)))


def _launch_all(
    request: UserRequest, form: ComposerForm, shown: str, *, wait: bool = False, together: bool = True
) -> HttpResponse:
    """`shown` is that of its `Terms`."""
    node, _, price = shown.rpartition(":")
    asked = replace(
        _asked(form), wait=wait, together=together, may_pay=bool(shown), shown_usd_per_hour=shown_price(price)
    )
    return launch_from_page(request, replace(asked, shown_offer=shown_offer(_node_id(node)) if node else None))


def _launch_at_other_time(request: UserRequest, form: ComposerForm, choice: str) -> HttpResponse:
    """`choice` is that of an `OtherTime`."""
    edits = QueryDict(choice)
    edited = ComposerForm(form.draft.edited(edits))
    if not edited.is_valid():
        raise Invalid(edited.problems()[0][1])
    return _launch_all(request, edited, edits.get("shown", ""))


def _launch_offer(request: UserRequest, form: ComposerForm, choice: str) -> HttpResponse:
    return launch_from_page(request, replace(_bought(form, choice, in_its_region=True), count=1))


def _launch_paid(request: UserRequest, form: ComposerForm, choice: str) -> HttpResponse:
    return launch_from_page(request, _bought(form, choice, in_its_region=False))


def _bought(form: ComposerForm, choice: str, *, in_its_region: bool) -> LaunchRequest:
    node, _, price = choice.partition(":")
    asked = replace(_asked(form), shown_usd_per_hour=shown_price(price))
    offer = shown_offer(_node_id(node), in_its_region=in_its_region)
    return replace(asked, shown_offer=offer) if offer else replace(asked, node=_node_id(node))


def _node_id(text: str) -> int:
    if not (text.isdecimal() and len(text) < 16):
        raise Invalid("A launch names its node by its id.")
    return int(text)


def _asked(form: ComposerForm) -> LaunchRequest:
    project = form.chosen_project.name if form.chosen_project else None
    return LaunchRequest(
        form.document(),
        count=form.machines,
        node=form.scope.node_id,
        project=project,
        until=form.ends_at,
        starts_at=form.booked_from,
    )


def _save(request: UserRequest, form: ComposerForm, _: str) -> str:
    query = save_query(request.user, request.POST.get("query_name", ""), form.document(), form.draft.beside_request)
    return f"Saved as {query}."


def _overwrite(request: UserRequest, form: ComposerForm, number: str) -> str:
    overwrite_query(query := find_query(request.user, number), form.document(), form.draft.beside_request)
    return f"Saved as {query}."


def _delete(request: UserRequest, form: ComposerForm, number: str) -> str:
    delete_query(query := find_query(request.user, number))
    return f"Deleted the saved query {query}."


def _save_as_template(request: UserRequest, form: ComposerForm, _: str) -> HttpResponse:
    require_admin(request.user)
    if ENV in form.draft.given:
        raise Invalid("Variables are not carried over. Empty that field, and enter them on the template's own page.")
    document = spelt_out(_without_dates(form).document_without_secrets())
    update_session(request, NEW_TEMPLATE, lambda _: document)
    return redirect("composer:new-template")


def _export(request: UserRequest, form: ComposerForm, _: str) -> HttpResponse:
    return to_export_page(request, form)


def _without_dates(form: ComposerForm) -> ComposerForm:
    """For a template, by whose next use they would be past."""
    kept = ComposerForm(form.draft.without([START, UNTIL]))
    if not kept.is_valid():
        raise Invalid("A template has no “Until”, and this request needs an end. Give it a “Time limit” instead.")
    return kept


@dataclass(frozen=True)
class Button:
    action: Callable[[UserRequest, ComposerForm, str], HttpResponse | str]
    failure: str = "Nothing was launched"  # the heading of a refusal
    uses_form: bool = True

    def press(self, request: UserRequest, form: ComposerForm, value: str) -> HttpResponse | str:
        if self.uses_form and not form.is_valid():
            raise Invalid("Correct the fields marked in red, then try again.")
        return self.action(request, form, value)


BUTTONS = {
    "launch": Button(_launch_on),
    "launch_all": Button(_launch_all),
    "launch_when_free": Button(partial(_launch_all, wait=True)),
    "launch_each": Button(partial(_launch_all, together=False)),
    "launch_other_time": Button(_launch_at_other_time),
    "launch_offer": Button(_launch_offer),
    "launch_paid": Button(_launch_paid),
    "save": Button(_save, "The query was not saved"),
    "overwrite": Button(_overwrite, "The query was not saved"),
    "delete": Button(_delete, "Nothing was deleted", uses_form=False),
    "save_as_template": Button(_save_as_template, "No template was made"),
    "export": Button(_export, "Nothing was exported"),
}
