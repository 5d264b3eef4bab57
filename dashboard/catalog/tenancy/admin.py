import re
from typing import Any, ClassVar, TypeVar

from django import forms
from django.contrib import admin
from django.db import models
from django.db.models import Count, Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode

from dashboard.accounts.audit import State
from dashboard.accounts.audited_admin import AuditedAdmin, writing_if_posted
from dashboard.base.refusals import Refusal, as_refusal
from dashboard.base.transactions import writing
from dashboard.catalog.admin_numbers import TypedNumbers, figure
from dashboard.catalog.tenancy import node_groups, node_templates
from dashboard.catalog.tenancy.forms import LEAST_FIELDS, NodeGroupForm, NodeTemplateForm, NodeTypeChoice, RefusableForm
from dashboard.catalog.tenancy.models import (
    Mirrored,
    NodeGroup,
    NodeTemplate,
    NodeTemplateAccelerator,
    NodeTemplateDisk,
    NodeTemplateLabel,
    NodeType,
    NodeTypeGpus,
    ProviderWatch,
    Status,
)
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.node import NODE_GROUP_KEY
from scheduler_core.model.requests.field_types import MAX_MAP_ENTRIES

_OF_A_SAVED_GROUP = ["node_links", "how_to_launch"]


Row = TypeVar("Row", bound=Model)


class ActionAdmin(AuditedAdmin[Row]):
    """`writing` goes around Django's own transaction, since its lock must be taken before the database's."""

    form = RefusableForm
    actions = None  # deleting a selection would go past the actions

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "POST":
            try:
                with writing():
                    return super().changeform_view(request, *args, **kwargs)
            except (Refusal, InvalidInput) as error:
                # Everything is rolled back. The second pass shows the form as typed, with the reason.
                request.refusal = as_refusal(error)  # type: ignore[attr-defined]
        return super().changeform_view(request, *args, **kwargs)

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, *args, **kwargs)  # a new class for each request
        form.refusal = getattr(request, "refusal", None)
        return form

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            with writing_if_posted(request):
                return super().delete_view(request, *args, **kwargs)
        except Refusal as refusal:
            self.message_user(request, str(refusal), "error")
            return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")


class GpusInline(TypedNumbers, admin.StackedInline[NodeTypeGpus, NodeType]):
    model, extra = NodeTypeGpus, 0


@admin.register(NodeType)
class NodeTypeAdmin(TypedNumbers, ActionAdmin[NodeType]):
    list_display = ["name", "cpus", figure(NodeType, "memory_gib"), "gpus", "ssd_counts", "max_machines", "overcommit"]
    search_fields = ["name"]
    inlines = [GpusInline]
    change_form_template = "admin/catalog/in_use_form.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[NodeType]:
        return super().get_queryset(request).prefetch_related("gpu_sets")

    @admin.display(description="GPUs")
    def gpus(self, node_type: NodeType) -> str:
        choices = [str(gpus) for gpus in node_type.gpu_sets.all()]
        return " or ".join([*choices, "none"] if node_type.gpus_optional else choices)

    def state_of(self, row: NodeType) -> State:
        return {**super().state_of(row), "gpu_sets": set(row.gpu_sets.values_list("model", "count", "memory_gib"))}

    @admin.display(description="CPU overcommit", ordering="allows_overcommit")
    def overcommit(self, node_type: NodeType) -> str:
        return "Allowed" if node_type.allows_overcommit else "No"

    def has_change_permission(self, request: HttpRequest, obj: NodeType | None = None) -> bool:
        return not _groups_of_type(obj) and super().has_change_permission(request, obj)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        context["used_by"] = _groups_of_type(context["original"])
        return super().render_change_form(request, context, *args, **kwargs)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        node_templates.check_type_still_serves(NodeType.objects.get(pk=form.instance.pk))


def _groups_of_type(node_type: NodeType | None) -> list[NodeGroup]:
    return list(NodeGroup.objects.filter(node_template__node_type=node_type.pk)) if node_type else []


class MirroredAdmin(ActionAdmin[Row]):
    """Says how things stand at the provider, where there is one."""

    change_list_template = "admin/catalog/node_change_list.html"
    delete_confirmation_template = "admin/catalog/node_delete_confirmation.html"
    saved_by_actions = True

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        failed = ProviderWatch.objects.exclude(problem="").select_related("source")
        return super().changelist_view(request, {"failed_surveys": failed})

    @admin.display(description="Status")
    def standing(self, row: Mirrored) -> str:
        return f"{Status(row.status).label}. {row.problem}" if row.problem else Status(row.status).label

    @admin.display(description="At the provider")
    def native_place(self, row: Any) -> str:
        if not (row.native_name and row.source_id):
            return ""
        place = " / ".join(filter(None, (row.native_project, row.native_area, row.native_name)))
        return f"{place} (imported)" if row.imported else place

    def response_delete(self, request: HttpRequest, obj_display: str, obj_id: Any) -> Any:
        if not self.model._default_manager.filter(pk=obj_id).exclude(native_name="").exists():
            return super().response_delete(request, obj_display, obj_id)
        self.message_user(request, f"{obj_display} is being deleted, and stays listed until its provider confirms.")
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")


def _to_copy(request: HttpRequest) -> NodeTemplate | None:
    """The template that the add page starts from. What is then posted holds everything by itself."""
    pk = request.GET.get("copy", "") if request.method == "GET" else ""
    return NodeTemplate.objects.filter(pk=pk).first() if re.fullmatch(r"[0-9]{1,18}", pk) else None


class PartInline(TypedNumbers, admin.StackedInline[Any, NodeTemplate]):
    max_num = 1
    fields: ClassVar[Any]

    def copied_rows(self, request: HttpRequest) -> list[dict[str, Any]]:
        if imported := getattr(request, "imported_rows", None):  # set by the Import page
            return list(imported[self.model])
        original = _to_copy(request)
        return list(self.model.objects.filter(template=original).values(*self.fields)) if original else []

    def get_extra(self, request: HttpRequest, obj: NodeTemplate | None = None, **kwargs: Any) -> int:
        return len(self.copied_rows(request))


class LabelInline(PartInline):
    model, fields, max_num = NodeTemplateLabel, ["key", "value"], MAX_MAP_ENTRIES

    def get_extra(self, request: HttpRequest, obj: NodeTemplate | None = None, **kwargs: Any) -> int:
        return super().get_extra(request) or int(obj is None)  # nearly every template has a label


class AcceleratorInline(PartInline):
    model, fields = NodeTemplateAccelerator, ["accelerator_type", "accelerator_count"]


class DiskInline(PartInline):
    model, fields = NodeTemplateDisk, ["disk_type", "disk_count", "disk_size_gb"]


@admin.register(NodeTemplate)
class NodeTemplateAdmin(MirroredAdmin[NodeTemplate]):
    form = NodeTemplateForm
    list_display = ["name", "node_type", "region", "cpu_overcommit_type", "standing", "native_place", "used_by"]
    search_fields = ["name", "description"]
    inlines = [LabelInline, AcceleratorInline, DiskInline]
    formfield_overrides = {models.TextField: {"widget": forms.Textarea({"rows": 2})}}
    fieldsets = [
        (None, {"fields": ["name", "description", "region", "project"]}),
        ("Hardware", {"fields": ["node_type", *LEAST_FIELDS.values()]}),
        ("Machines", {"fields": ["cpu_overcommit_type", "server_binding"]}),
    ]

    def state_of(self, row: NodeTemplate) -> State:
        return row.document()

    def get_queryset(self, request: HttpRequest) -> QuerySet[NodeTemplate]:
        return super().get_queryset(request).prefetch_related("groups")

    @admin.display(description="Used by")
    def used_by(self, template: NodeTemplate) -> str:
        return ", ".join(map(str, template.groups.all()))

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return NodeTypeChoice(
            NodeType.objects.all(),
            required=False,
            empty_label="The smallest that has the minimums below",
            help_text="For your own servers, add a type that describes them.",
        )

    def has_change_permission(self, request: HttpRequest, obj: NodeTemplate | None = None) -> bool:
        return not (obj and (obj.is_at_provider or obj.groups.all())) and super().has_change_permission(request, obj)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        context["used_by"] = context["original"] and context["original"].groups.all()
        return super().render_change_form(request, context, *args, **kwargs)

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        original = _to_copy(request)
        return forms.model_to_dict(original) | {"name": f"{original.name[:58]}-copy"} if original else {}

    def get_formset_kwargs(self, request: HttpRequest, obj: Any, inline: Any, prefix: str) -> dict[str, Any]:
        return super().get_formset_kwargs(request, obj, inline, prefix) | {"initial": inline.copied_rows(request)}

    def save_model(self, request: HttpRequest, obj: NodeTemplate, form: Any, change: bool) -> None:
        """Left to `save_related`, which has the inlines too."""

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        labels, accelerators, disks = map(_kept_rows, formsets, self.inlines)
        wanted = form.wanted(labels, accelerators=accelerators, disks=disks)
        if change:
            node_templates.change_template(form.initial["name"], wanted.model_dump(exclude={"request_id"}))
        else:
            form.instance.pk = node_templates.add_template(wanted)[0].pk
        for formset in formsets:
            formset.save(commit=False)  # only lists the changes, for the admin's history

    def delete_model(self, request: HttpRequest, obj: NodeTemplate) -> None:
        node_templates.delete_template(obj.name)


def _kept_rows(formset: Any, inline: Any) -> list[dict[str, Any]]:
    rows = (form.cleaned_data for form in formset)
    return [{field: row[field] for field in inline.fields} for row in rows if row and not row["DELETE"]]


@admin.register(NodeGroup)
class NodeGroupAdmin(MirroredAdmin[NodeGroup]):
    form = NodeGroupForm
    list_display = ["name", "node_template", "source", "node_count", "standing", "native_place"]
    search_fields = ["name"]

    def state_of(self, row: NodeGroup) -> State:
        return node_groups.extent_of(row)

    def get_queryset(self, request: HttpRequest) -> QuerySet[NodeGroup]:
        return super().get_queryset(request).annotate(member_count=Count("members")).order_by("name")

    @admin.display(description="Nodes")
    def node_count(self, group: Any) -> str:
        if group.is_billed:
            return f"{group.billed_nodes} billed"
        return f"{group.member_count} {'simulated' if group.makes_nodes else 'adopted'}"

    @admin.display(description="Nodes now")
    def node_links(self, group: NodeGroup) -> str:
        links = ((reverse("search:node", args=[node.pk]), node.name) for node in group.nodes())
        return format_html_join(", ", '<a href="{}">{}</a>', links) or "None"

    @admin.display(description="To launch here")
    def how_to_launch(self, group: NodeGroup) -> str:
        rule = f"{NODE_GROUP_KEY} in {group.native_name or group.name}"
        address = f"/compose/?{urlencode({'node_affinities': rule})}"
        return format_html('Give a label rule that its nodes meet. <a href="{}"><u>Compose with one</u></a>', address)

    def get_fields(self, request: HttpRequest, obj: NodeGroup | None = None) -> Any:
        own = ["size" if obj.makes_nodes else "nodes", *_OF_A_SAVED_GROUP] if obj else ["nodes", "size", "zone"]
        there = ["standing", "native_place"] if obj and obj.is_billed else []
        # The box appears only with the warning, so it cannot be ticked unwarned.
        refusal = getattr(request, "refusal", None)
        consent = ["accept_billing"] if refusal and "accept_billing" in refusal.extra.get("fields", ()) else []
        return ["name", "node_template", "source", *own, *there, *consent]

    def get_readonly_fields(self, request: HttpRequest, obj: NodeGroup | None = None) -> list[str]:
        return ["name", "node_template", "source", *_OF_A_SAVED_GROUP, "standing", "native_place"] if obj else []

    def save_model(self, request: HttpRequest, obj: NodeGroup, form: Any, change: bool) -> None:
        nodes = {name: form.cleaned_data.get(name) for name in ("size", "nodes", "accept_billing")}
        if change:
            node_groups.change_group(obj.name, **nodes)
        else:
            names = obj.name, obj.node_template.name, obj.source.name
            obj.pk = node_groups.add_group(*names, zone=form.cleaned_data["zone"], **nodes).pk

    def delete_model(self, request: HttpRequest, obj: NodeGroup) -> None:
        node_groups.delete_group(obj.name)
