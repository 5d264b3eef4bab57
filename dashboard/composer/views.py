"""The composer is one form, always posted, so that a script or key never lands in an address."""

import json
import uuid
from dataclasses import replace
from typing import Any, NamedTuple

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import HttpResponseClientRedirect

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.base.refusals import Refusal, as_refusal
from dashboard.catalog.request_form import with_labels
from dashboard.composer.actions import BUTTONS, NEW_TEMPLATE
from dashboard.composer.admin_forms import machine_template_page
from dashboard.composer.draft import COMMAND, KEPT_FIELDS, SCRIPT, START, UNSENT_FIELDS, Draft
from dashboard.composer.fair_share import with_fair_share
from dashboard.composer.folded import folded_values
from dashboard.composer.forms import ComposerForm, form_choices
from dashboard.composer.kept_scripts import PARAMETER, keep_scripts, kept_scripts
from dashboard.composer.results import check
from dashboard.composer.saved import find_query, shared_query
from scheduler_core.model.errors import InvalidInput


class ButtonResult(NamedTuple):
    """What came of pressing a button."""

    text: str
    title: str = ""
    status: int = 200


_NOT_SHARED = {SCRIPT: "start-up script", COMMAND: "command", **UNSENT_FIELDS}
_SCRIPT_LOST = ButtonResult(
    "Code stays with the browser that it was typed in, for its last few pages. Paste it again before you launch.",
    "This link leaves out a start-up script or a command",
)
_SCRIPT_WITHHELD = _SCRIPT_LOST._replace(text="Code stays with whoever saved the query. Ask them for it.")
_SCRIPT_DISPLACED = ButtonResult(
    "The template that you chose locks the start-up script. Go back to get yours again.",
    "Your start-up script was taken out",
)


@require_http_methods(["GET", "HEAD", "POST"])
@sensitive_post_parameters()
@never_cache  # it may show a script, and each visit needs its own page_id
def compose(request: UserRequest) -> HttpResponse:
    if request.method != "POST":
        draft = _linked_draft(request, request.GET)
        lost = _SCRIPT_LOST if PARAMETER in request.GET and not draft.script_key else None
        return _answer(request, _form(request, draft), lost)
    draft = Draft.from_form(request.user, request.POST)
    if button := next((name for name in BUTTONS if name in request.POST), None):
        return _press(request, _form(request, draft), button)
    if "restore" in request.POST:  # the browser went back or forward
        draft = _linked_draft(request, QueryDict(request.POST["restore"])).with_texts(draft.secrets)
    else:
        if "apply" in request.POST:
            draft = draft.edited(QueryDict(request.POST["apply"]))
        draft = with_fair_share(draft, draft.following)
    if SCRIPT in draft.displaced:
        return _answer(request, _form(request, draft), _SCRIPT_DISPLACED)
    if not _is_htmx(request) and not draft.secrets:
        return redirect(draft.address)
    return _answer(request, _form(request, draft))


@require_safe
def saved(request: UserRequest, number: str) -> HttpResponse:
    """Leads its owner to the address that they can pass on."""
    return redirect(find_query(request.user, number))


@require_safe
@never_cache
def shared(request: UserRequest, number: int, signature: str) -> HttpResponse:
    """Like any link, it brings nobody else's code."""
    query = shared_query(number, signature)
    draft = Draft.from_saved(request.user, query.request, query.page)
    withheld = draft.secrets if query.owner_id != request.user.pk else {}
    draft = with_fair_share(draft.without(withheld), draft.following)
    return _answer(request, _form(request, draft), _SCRIPT_WITHHELD if withheld else None)


@require_safe
@never_cache
def new_template(request: UserRequest) -> HttpResponse:
    """The admin's own page for adding a template, filled in with the request that was last sent to it."""
    require_admin(request.user)
    return machine_template_page(request, {"request": request.session.get(NEW_TEMPLATE, {})})


def _is_htmx(request: UserRequest) -> bool:
    return request.method == "POST" and "HX-Request" in request.headers


def _draws_fields(request: UserRequest) -> bool:
    """The fields are left alone while the user types in them."""
    posted = request.POST
    return not _is_htmx(request) or "restore" in posted or posted.get("template") != posted.get("shown_template")


def _linked_draft(request: UserRequest, params: QueryDict) -> Draft:
    draft = Draft.from_address(request.user, params)
    if scripts := kept_scripts(request, key := params.get(PARAMETER, "")):
        texts = {name: [text] for name, text in zip(KEPT_FIELDS, scripts, strict=False) if text}
        draft = replace(draft.with_texts(texts), script_key=key)
    return with_fair_share(draft, draft.following - draft.given.keys())


def _form(request: UserRequest, draft: Draft) -> ComposerForm:
    scripts = [draft.given.get(name, [""])[-1] for name in KEPT_FIELDS]
    if any(scripts) and (request.method == "POST" or not draft.script_key):
        draft = replace(draft, script_key=keep_scripts(request, request.POST.get("page_id", ""), scripts))
    form = ComposerForm(draft, choices=form_choices() if _draws_fields(request) else None)
    check(form)
    return form


def _press(request: UserRequest, form: ComposerForm, button: str) -> HttpResponse:
    try:
        done = BUTTONS[button].press(request, form, request.POST[button])
    except (Refusal, InvalidInput) as error:
        refusal = as_refusal(error)
        if fields := refusal.extra.get("fields"):
            form.add_refusal(InvalidInput(str(refusal), *fields))
        return _answer(request, form, ButtonResult(with_labels(str(refusal)), BUTTONS[button].failure, refusal.status))
    if isinstance(done, str):
        return _answer(request, form, ButtonResult(done))
    return HttpResponseClientRedirect(done["Location"]) if _is_htmx(request) else done


def _answer(request: UserRequest, form: ComposerForm, outcome: ButtonResult | None = None) -> HttpResponse:
    draft = form.draft
    errors = {name: list(messages) for name, messages in form.errors.items()}
    context = {
        "form": form,
        "draft": draft,
        "outcome": outcome,
        "folded_values": folded_values(form),
        "draws_fields": _draws_fields(request),
        "unsent": [label for name, label in UNSENT_FIELDS.items() if name in draft.given],
        "not_shared": [label for name, label in _NOT_SHARED.items() if name in draft.given],
        "link": request.build_absolute_uri(draft.address),
        "api_body": json.dumps(_api_body(form), indent=2, ensure_ascii=False) if form.is_valid() else "",
        "feedback": json.dumps({"address": draft.address, "errors": errors, "fair": draft.fair_texts}),
        "page_id": uuid.uuid4(),
    }
    if _is_htmx(request):
        return render(request, "composer/update.html", context)
    return render(request, "composer/compose.html", context, status=outcome.status if outcome else 200)


def _api_body(form: ComposerForm) -> dict[str, Any]:
    launch = {name: value for name in ("count", "node", "project") if (value := form.cleaned_data.get(name))}
    if "project" in form.fields and form.chosen_project:  # left to itself, the API might take another
        launch["project"] = form.chosen_project.name
    if form.booked_from:
        launch[START] = form.booked_from.isoformat()
    return form.with_end_as_limit(form.document_without_secrets()) | launch
