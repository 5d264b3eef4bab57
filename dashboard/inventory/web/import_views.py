"""The page that previews a file and then imports it."""

import hashlib
import uuid
from dataclasses import replace

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.base.refusals import Conflict
from dashboard.inventory import importing, uploads
from dashboard.inventory.importing import ImportOptions
from dashboard.inventory.web.forms import ImportForm
from dashboard.inventory.web.previews import preview_of
from scheduler_core.formats.node_records import MAX_NODES
from scheduler_core.formats.tabular.choices import parse_uses
from scheduler_core.formats.tabular.raw_files import MAX_FILE_BYTES
from scheduler_core.formats.tabular.reports import FileReport
from scheduler_core.model.errors import InvalidInput

FILE_HELP = {
    "max_nodes": MAX_NODES,
    "max_mib": MAX_FILE_BYTES // 2**20,
    "example": "name,cpus,memory_gib,gpus,gpu_model,gpu_memory_gib\ngpu-1,64,512,8,H100,80\ncpu-1,128,1024,0,,",
}


@require_http_methods(["GET", "POST"])
def import_file(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    if request.method == "GET":
        return _upload_page(request, ImportForm(initial=request.GET.dict()))
    form = ImportForm(request.POST, request.FILES)
    if "file" in form.errors:
        return _upload_page(request, form)
    given = form.cleaned_data
    key = uploads.keep(given["file"]) if given["file"] else given["upload"]
    uses = parse_uses(request.POST.getlist("column"))
    options = ImportOptions(given.get("source", ""), given["simulate"], given["prices"], uses, given["sheet"])
    report = importing.examine_file(uploads.find(key), options, form.replaces)
    # What was changed since the preview was drawn is previewed first, so that nothing is imported unseen.
    is_seen = given["previewed"] in ("", _digest(options)) and not (given["file"] or "HX-Request" in request.headers)
    if not (is_seen and form.is_valid()) or report.faults.count:
        return _preview_page(request, form, key, options, report)
    try:
        source = importing.import_report(report, options)
    except (InvalidInput, Conflict) as problem:
        return _preview_page(request, form, key, options, report, str(problem))
    uploads.discard(key)
    messages.success(request, importing.import_summary(source))
    return redirect(f"/nodes/?source={source.name}")


def _upload_page(request: UserRequest, form: ImportForm) -> HttpResponse:
    return render(request, "inventory/import.html", {"form": form, **FILE_HELP})


def _preview_page(
    request: UserRequest,
    form: ImportForm,
    key: uuid.UUID,
    options: ImportOptions,
    report: FileReport,
    problem: str = "",
) -> HttpResponse:
    preview = preview_of(report, form.replaces)
    # Without the choices that another sheet, or the other kind of table, has left behind.
    uses = parse_uses(select.value for select in preview.columns)
    shown = replace(options, uses=uses, sheet=preview.sheet.value if preview.sheet else "")
    context = {
        "form": form,
        "problem": problem,
        "preview": preview,
        "options": shown,
        "upload": key,
        "file_name": uploads.find(key).name,
        "digest": _digest(shown),
    }
    return render(request, "inventory/import_preview.html", context)


def _digest(options: ImportOptions) -> str:
    return hashlib.sha256(repr(options).encode()).hexdigest()
