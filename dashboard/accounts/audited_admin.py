"""A page of Django's admin whose changes reach the audit trail, and whose History names what really changed.

It saves no stale form, and says what else a save would change before it makes it.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from django.contrib import admin
from django.core.exceptions import FieldDoesNotExist, ValidationError
from django.db.models import Model
from django.forms import ModelForm, model_to_dict
from django.http import HttpRequest, HttpResponse
from django.utils.text import capfirst

from dashboard.accounts.audit import State, changed_fields, record, record_addition, record_change
from dashboard.base.fingerprints import STALE, fingerprint, is_stale, seen_in
from dashboard.base.transactions import writing

Row = TypeVar("Row", bound=Model)


def writing_if_posted(request: HttpRequest) -> AbstractContextManager[None]:
    """A page that is only looked at neither waits for the fleet's lock nor holds up a launch."""
    return nullcontext() if request.method in ("GET", "HEAD") else writing()


class AuditedAdmin(admin.ModelAdmin[Row]):
    """Django names the fields whose text differs from what it drew. This compares the stored row before and after."""

    shown_in_audit: tuple[str, ...] = ()  # the fields whose values an entry holds
    saved_by_actions = False  # which record themselves

    def state_of(self, row: Row) -> State:
        return model_to_dict(row)

    def side_effects(self, row: Row) -> list[str]:
        """Of saving the row as it is in memory, each a sentence. A ValidationError refuses the save."""
        return []

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        page, base = self, super().get_form(request, *args, **kwargs)

        class CheckedForm(base):  # type: ignore[valid-type, misc]
            def full_clean(self) -> None:
                super().full_clean()
                if self.is_bound:
                    page._check_save(request, self)

        return CheckedForm

    def _check_save(self, request: HttpRequest, form: "ModelForm[Row]") -> None:
        if form.instance.pk and is_stale(request.POST, request.state_before):  # type: ignore[attr-defined]
            form.add_error(None, STALE)
        try:
            effects = [] if form.errors else self.side_effects(form.instance)
        except ValidationError as refusal:
            form.add_error(None, refusal)
            return
        if effects and request.POST.get("accepted") != fingerprint(effects):
            form.accepted = fingerprint(effects)  # type: ignore[attr-defined]
            form.add_error(None, ValidationError([*effects, "Save again to go ahead."]))

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if row := context["original"]:
            context["seen"] = seen_in(request.POST, getattr(request, "state_before", None) or self.state_of(row))
        return super().render_change_form(request, context, *args, **kwargs)

    def label_of(self, field: str) -> str:
        name = field.partition(".")[0]
        try:
            return str(capfirst(getattr(self.opts.get_field(name), "verbose_name", name.replace("_", " "))))
        except FieldDoesNotExist:
            return name.replace("_", " ").capitalize()

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Row | None:
        row = super().get_object(request, object_id, from_field)
        if row and request.method == "POST":
            request.state_before = self.state_of(row)  # type: ignore[attr-defined]
        return row

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        with writing_if_posted(request):  # Django gives an action on a selection no transaction
            return super().changelist_view(request, extra_context)

    def log_addition(self, request: HttpRequest, obj: Row, message: Any) -> Any:
        if not self.saved_by_actions:
            shown = {name: getattr(obj, name) for name in self.shown_in_audit}
            record_addition(f"added {self.opts.verbose_name}", str(obj), shown, shown=shown)
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Row, message: Any) -> Any:
        before = request.state_before  # type: ignore[attr-defined]
        after = self.state_of(self.model._default_manager.get(pk=obj.pk))
        if not self.saved_by_actions:
            record_change(f"changed {self.opts.verbose_name}", str(obj), before, after, shown=self.shown_in_audit)
        labels = list(dict.fromkeys(map(self.label_of, changed_fields(before, after))))
        return super().log_change(request, obj, [{"changed": {"fields": labels}}]) if labels else None

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        if not self.saved_by_actions:
            for row in queryset:
                record(f"deleted {self.opts.verbose_name}", str(row))
        return super().log_deletions(request, queryset)
