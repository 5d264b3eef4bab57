"""The admin's own pages for adding a template, filled in from the composer or from an import."""

from typing import Any

from django.contrib import admin
from django.http import HttpResponse
from django.urls import reverse

from dashboard.accounts.access import UserRequest
from dashboard.catalog.models import MachineTemplate
from dashboard.catalog.resolving import resolve_request
from dashboard.catalog.template_form import TemplateForm
from dashboard.catalog.tenancy import models as tenancy
from dashboard.catalog.tenancy.forms import LEAST_FIELDS


def spelt_out(document: dict[str, Any]) -> dict[str, Any]:
    """A template cannot name another, so that one's values take the place of its name."""
    whole = resolve_request(document).document() if document.get("template") else document
    return {part: value for part, value in whole.items() if part != "template"}


def machine_template_page(request: UserRequest, given: dict[str, Any]) -> HttpResponse:
    template = MachineTemplate(**given)
    own = {"name": template.name, "description": template.description}
    return _add_page(request, MachineTemplate, TemplateForm.initial_from_template(template) | own)


def node_template_page(request: UserRequest, given: dict[str, Any]) -> HttpResponse:
    labels = given.get("node_affinity_labels", {})
    request.imported_rows = {  # type: ignore[attr-defined]
        tenancy.NodeTemplateLabel: [{"key": key, "value": value} for key, value in labels.items()],
        tenancy.NodeTemplateAccelerator: given.get("accelerators", []),
        tenancy.NodeTemplateDisk: given.get("disks", []),
    }
    initial = given | {LEAST_FIELDS[name]: least for name, least in given.get("node_type_flexibility", {}).items()}
    initial["node_type"] = tenancy.NodeType.objects.filter(name=given.get("node_type")).first()
    if "server_binding" in given:
        initial["server_binding"] = given["server_binding"]["type"]
    return _add_page(request, tenancy.NodeTemplate, initial)


def _add_page(request: UserRequest, model: Any, initial: dict[str, Any]) -> HttpResponse:
    form_url = reverse(f"admin:catalog_{model._meta.model_name}_add")
    page: Any = admin.site.get_model_admin(model).add_view(request, form_url=form_url)
    page.context_data["adminform"].form.initial |= initial
    response: HttpResponse = page
    return response
