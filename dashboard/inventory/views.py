from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.base.refusals import Conflict, Invalid
from dashboard.inventory import sources, uploads
from dashboard.inventory.forms import ImportForm, SettingsForm
from dashboard.inventory.models import Source
from dashboard.inventory.preview import preview_of
from scheduler_core.formats.node_files import MAX_FILE_BYTES, MAX_NODES, read_node_file
from scheduler_core.model.errors import InvalidInput

FILE_HELP = {
    "max_nodes": MAX_NODES,
    "max_mib": MAX_FILE_BYTES // 2**20,
    "example": "name,cpus,memory_gib,gpus,gpu_model,gpu_memory_gib\ngpu-1,64,512,8,H100,80\ncpu-1,128,1024,0,,",
}


@require_safe
def source_list(request: UserRequest) -> HttpResponse:
    return render(request, "inventory/sources.html")


@require_POST
def add_local(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    sources.add_source("local", "local", {})
    return redirect("inventory:list")


@require_POST
def sync(request: UserRequest, name: str) -> HttpResponse:
    require_admin(request.user)
    sources.request_sync(sources.source_named(name))
    return redirect("inventory:list")


@require_http_methods(["GET", "POST"])
def source_settings(request: UserRequest, name: str) -> HttpResponse:
    require_admin(request.user)
    source = sources.source_named(name)
    form = SettingsForm(source, request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            sources.change_source(source, config=form.config(), allow_launch=form.cleaned_data["allow_launch"])
        except Invalid as refusal:
            path = refusal.extra["fields"][0]
            field = path.removeprefix("config.")
            form.add_error(field if field in form.fields else None, str(refusal).removeprefix(f"{path}: "))
        else:
            messages.success(request, f"The settings of {source.name} are saved. They apply to new machines.")
            return redirect("inventory:list")
    return render(request, "inventory/settings.html", {"source": source, "form": form})


@require_http_methods(["GET", "POST"])
def delete(request: UserRequest, name: str) -> HttpResponse:
    require_admin(request.user)
    source = sources.source_named(name)
    if request.method != "POST":
        return render(request, "inventory/delete.html", {"source": source})
    try:
        sources.delete_source(source)
        messages.success(request, f"The source {source.name} is deleted.")
    except Conflict as refusal:
        messages.warning(request, str(refusal))
    return redirect("inventory:list")


@require_http_methods(["GET", "POST"])
def import_file(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    form = (
        ImportForm(request.POST, request.FILES) if request.method == "POST" else ImportForm(initial=request.GET.dict())
    )
    context: dict[str, Any] = {"form": form, **FILE_HELP}
    if form.is_valid():
        try:
            if not form.cleaned_data["file"]:
                return _import(request, form.cleaned_data)
            context |= _preview(form.cleaned_data, form.replaces)
        except (InvalidInput, Conflict) as problem:
            context["problem"] = str(problem)
    return render(request, "inventory/import.html", context)


def _preview(given: dict[str, Any], replaces: Source | None) -> dict[str, Any]:
    key = uploads.keep(given["file"])
    try:
        preview = preview_of(read_node_file(uploads.find(key)), replaces)
    except InvalidInput:
        uploads.discard(key)
        raise
    return {"preview": preview, "given": given | {"upload": key}}


def _import(request: UserRequest, given: dict[str, Any]) -> HttpResponse:
    inventory = read_node_file(uploads.find(given["upload"]))
    source = sources.import_nodes(given["source"], inventory, simulate=given["simulate"])
    uploads.discard(given["upload"])
    messages.success(request, sources.import_summary(source))
    return redirect(f"/nodes/?source={source.name}")
