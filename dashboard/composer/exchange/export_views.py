"""The Export page, for the composer's request and for a template."""

import json

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import content_disposition_header
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.accounts.access import UserRequest
from dashboard.composer.draft import ENV, KEY, OF_ONE_LAUNCH, UNTIL
from dashboard.composer.exchange import exports
from dashboard.composer.exchange.held import held, hold
from dashboard.composer.forms import ComposerForm
from scheduler_core.formats.pulumi.resources import Note


def to_export_page(request: UserRequest, form: ComposerForm) -> HttpResponse:
    """From the composer's valid form."""
    given = form.draft.given
    warnings = [exports.KEY_WARNING] if KEY in given else []
    if ENV in given:
        warnings.append(exports.ENV_WARNING)
    if UNTIL in given:
        warnings.append(
            Note("Until", f"It is written as the time limit that it amounts to{'' if form.booked_from else ' now'}.")
        )
    if launch := [label for name, label in OF_ONE_LAUNCH.items() if name in given]:
        warnings.append(Note(", ".join(launch), "This belongs to one launch, not to the request, and is left out."))
    document = form.with_end_as_limit(form.document_without_secrets())
    key = hold(request, "export", {"request": document, "warnings": warnings, "back": form.draft.address})
    return redirect("composer:export", key)


@require_safe
@never_cache
def export_request(request: UserRequest, key: str) -> HttpResponse:
    kept = held(request, "export", key)
    export = exports.export_request(request, kept["request"])
    export.warnings[:0] = [Note(*warning) for warning in kept["warnings"]]
    does = "It asks where this fits, and launches nothing. To launch, send the same body to /api/v1/machines."
    return _answer(request, export, "Export this request", does, kept["back"])


@require_safe
@never_cache
def export_machine_template(request: UserRequest, name: str) -> HttpResponse:
    export = exports.export_machine_template(request, name)
    return _answer(request, export, f"Export the template {export.name}", "It adds the template, as an admin.")


@require_safe
@never_cache
def export_node_template(request: UserRequest, name: str) -> HttpResponse:
    export = exports.export_node_template(request, name)
    return _answer(request, export, f"Export the node template {export.name}", "It adds the template, as an admin.")


def _answer(request: UserRequest, export: exports.Export, title: str, curl_does: str, back: str = "") -> HttpResponse:
    json_text = json.dumps(export.document, indent=2, ensure_ascii=False)
    files = {
        "pulumi": ("Pulumi.yaml", export.pulumi, "application/yaml"),
        "json": (f"{export.name}.json", f"{json_text}\n", "application/json"),
    }
    if file := files.get(request.GET.get("download", "")):
        name, text, kind = file
        headers = {"Content-Disposition": content_disposition_header(True, name)}
        return HttpResponse(text, content_type=f"{kind}; charset=utf-8", headers=headers)
    context = {"export": export, "json_text": json_text, "title": title, "curl_does": curl_does}
    return render(request, "composer/exchange/export.html", context | {"back": back or reverse("composer:compose")})
