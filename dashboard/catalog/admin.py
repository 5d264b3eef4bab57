from itertools import count
from typing import Any, TypeVar

from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from dashboard.accounts.audit import State
from dashboard.accounts.audited_admin import AuditedAdmin, writing_if_posted
from dashboard.base.stored_requests import follow_rename, who_names
from dashboard.catalog import side_effects
from dashboard.catalog.admin_numbers import TypedNumbers, figure
from dashboard.catalog.machine_templates import delete_template, meaning_of, require_named_things, save_template
from dashboard.catalog.models import CLOUD_TYPE_FIELDS, MachineTemplate, Region, Size
from dashboard.catalog.named_form import NamedForm
from dashboard.catalog.request_form import CONTROLS, FIELD_NAMES, SECRET_FIELDS, with_labels
from dashboard.catalog.resolving import find_template
from dashboard.catalog.template_form import TemplateForm
from dashboard.catalog.tenancy import admin as tenancy_admin  # noqa: F401  (registers its pages)
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.requests.summary import summary

Row = TypeVar("Row", bound=MachineTemplate | Size | Region)


class NamedInRequestsAdmin(AuditedAdmin[Row]):
    """For what a request names. A template never loses its meaning to a rename or a delete."""

    path: str  # of the request's field
    loss = "Launch again and saved queries no longer work where they name what is deleted:"

    def named_by(self, row: Row) -> list[str]:
        return [f"{row} is named by {user}" for user in who_names(self.path, row.name)]

    def templates_on(self, row: Row) -> list[str]:
        return []

    def refuse_rename_in_use(self, row: Row) -> None:
        stored: Any = type(row).objects.filter(pk=row.pk).exclude(name=row.name).first()
        if stored and (templates := self.templates_on(stored)):
            raise ValidationError(
                [*(f"{one} relies on the name {stored}." for one in templates), "Change those first."]
            )

    def save_model(self, request: HttpRequest, obj: Row, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if change:
            follow_rename(self.path, form.initial["name"], obj.name)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        lost, counts, lacking, protected = super().get_deleted_objects(objs, request)
        users = [user for row in objs for user in self.named_by(row)]
        request.left_without = {"loss": self.loss, "users": users}  # type: ignore[attr-defined]
        return lost, counts, lacking, [*protected, *(one for row in objs for one in self.templates_on(row))]


@admin.register(MachineTemplate)
class MachineTemplateAdmin(NamedInRequestsAdmin[MachineTemplate]):
    path = "template"
    form = TemplateForm
    fields = ["name", "description"]
    list_display = ["name", "asks_for", "fits", "locks", "description"]
    search_fields = ["name", "description"]
    actions = ["duplicate"]
    saved_by_actions = True

    def state_of(self, row: MachineTemplate) -> State:
        return meaning_of(row)

    def label_of(self, field: str) -> str:
        path = field.removeprefix("request.")
        return str(CONTROLS[FIELD_NAMES[path]].label) if path in FIELD_NAMES else super().label_of(path)

    def save_model(self, request: HttpRequest, obj: MachineTemplate, form: Any, change: bool) -> None:
        # The form has one spelling for each value, which is no reason to rewrite another.
        if not change or meaning_of(obj) != meaning_of(MachineTemplate.objects.get(pk=obj.pk)):
            save_template(obj)

    def delete_model(self, request: HttpRequest, obj: MachineTemplate) -> None:
        delete_template(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[MachineTemplate]) -> None:
        for template in queryset:
            delete_template(template)

    @admin.display(description="Asks for")
    def asks_for(self, template: MachineTemplate) -> str:
        try:
            return summary(template.resolved().request)
        except InvalidInput as error:  # a size that it names has changed since it was saved
            return f"Cannot be used: {with_labels(str(error))}"

    @admin.display(description="Fits now")
    def fits(self, template: MachineTemplate) -> str:
        address = reverse("search:template-fit", args=[template.name])
        return format_html('<span hx-get="{}" hx-trigger="load">Checking…</span>', address)

    @admin.display(description="Locked")
    def locks(self, template: MachineTemplate) -> str:
        labels = (CONTROLS[FIELD_NAMES[lock]].label if lock in FIELD_NAMES else lock for lock in template.locked)
        return ", ".join(map(str, labels))

    @admin.action(description="Duplicate selected machine templates", permissions=["add"])
    def duplicate(self, request: HttpRequest, templates: QuerySet[MachineTemplate]) -> None:
        for template in templates:
            original = template.name
            template.pk, template.name = None, _name_for_copy(original)
            try:
                require_named_things(template.resolved().request)
                save_template(template)
            except InvalidInput as error:
                self.message_user(request, f"{original} was not copied: {with_labels(str(error))}", "error")
            else:
                self.log_addition(request, template, f"Copied from {original}.")
                self.message_user(request, f"Copied {original} to {template.name}.", "success")

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """The add page takes the form's fields from its address, or `copy`, the name of a template to start from."""
        if original := find_template(request.GET.get("copy", "")):
            own = {"name": _name_for_copy(original.name), "description": original.description}
            return TemplateForm.initial_from_template(original) | own
        lists = {name: request.GET.getlist(name) for name in ("sources", "locked")}
        return {name: request.GET[name] for name in request.GET.keys() - SECRET_FIELDS} | lists

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        # From the database: after a refused save, the form's instance holds what was typed.
        if context["original"] and (stored := MachineTemplate.objects.filter(pk=context["original"].pk).first()):
            context |= {"stored": stored, "fit": self.fits(stored)}
        return super().render_change_form(request, context, *args, **kwargs)


@admin.register(Size)
class SizeAdmin(TypedNumbers, NamedInRequestsAdmin[Size]):
    path = "machine.instance_type"
    form = NamedForm
    list_display = ["name", figure(Size, "cpus"), figure(Size, "memory_gib"), "gpus", "gpu_model"]
    list_display += CLOUD_TYPE_FIELDS.values()
    fieldsets = [
        (None, {"fields": ["name"]}),
        ("On your own nodes", {"fields": ["cpus", "memory_gib", "gpus", "gpu_model"]}),
        ("On a cloud", {"fields": list(CLOUD_TYPE_FIELDS.values())}),
    ]

    def named_by(self, row: Size) -> list[str]:
        spelled = [f"{row} is asked for as {spelling}" for spelling in side_effects.spellings_lost(row)]
        return [*super().named_by(row), *spelled]

    def templates_on(self, row: Size) -> list[str]:
        return side_effects.templates_on_size(row)

    def side_effects(self, row: Size) -> list[str]:
        self.refuse_rename_in_use(row)
        return side_effects.of_size(row)


@admin.register(Region)
class RegionAdmin(NamedInRequestsAdmin[Region]):
    """Saving one changes the fleet, whose lock must be taken before the database's."""

    form = NamedForm
    list_display = ["name", "native_names"]
    actions = None
    path = "machine.region"
    loss = "Waiting machines, Launch again and saved queries no longer find its nodes:"

    def templates_on(self, row: Region) -> list[str]:
        return side_effects.templates_on_region(row)

    def side_effects(self, row: Region) -> list[str]:
        self.refuse_rename_in_use(row)
        return side_effects.of_region(row)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        with writing_if_posted(request):
            return super().changeform_view(request, *args, **kwargs)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        with writing_if_posted(request):
            return super().delete_view(request, *args, **kwargs)


def _name_for_copy(name: str) -> str:
    candidates = (f"{name[:53]}-copy{f'-{number}' if number > 1 else ''}" for number in count(1))
    return next(candidate for candidate in candidates if not find_template(candidate))
