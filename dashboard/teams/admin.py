from django.contrib import admin, messages
from django.contrib.auth import admin as django_auth
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from dashboard.accounts import sign_in_links
from dashboard.accounts.audit import State
from dashboard.accounts.audited_admin import AuditedAdmin, writing_if_posted
from dashboard.accounts.models import User
from dashboard.teams.people import side_effects


@admin.register(User)
class UserAdmin(AuditedAdmin[User], django_auth.UserAdmin[User]):
    list_display = ("username", "role", "access", "last_login")
    list_filter = ("role", "is_active")
    search_fields = ("username",)
    readonly_fields = ("last_login", "date_joined")
    fieldsets = ((None, {"fields": ("username", "password", "role", "is_active", "last_login", "date_joined")}),)
    add_fieldsets = ((None, {"fields": ("username", "role", "usable_password", "password1", "password2")}),)
    filter_horizontal = ()
    actions = ("make_sign_in_links",)
    delete_confirmation_template = "admin/auth/user/delete_confirmation.html"
    shown_in_audit = ("username", "role", "is_active")

    def state_of(self, row: User) -> State:
        """Signing in is no change to a user."""
        return {name: value for name, value in super().state_of(row).items() if name != "last_login"}

    def side_effects(self, row: User) -> list[str]:
        stored = User.objects.filter(pk=row.pk).first()
        return side_effects.of_change(stored, row) if stored else []

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> HttpResponse:
        with writing_if_posted(request):  # Django gives this page no transaction
            return super().user_change_password(request, id, form_url)

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        """Locked first, so that a sign-in adds nothing of theirs meanwhile."""
        super().delete_model(request, User.objects.select_for_update().get(pk=obj.pk))

    @admin.display(ordering="is_active")
    def access(self, user: User) -> str:
        return "Enabled" if user.is_active else "Disabled"

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        # One at a time, since a selection could hold every admin.
        return obj is not None and not obj.is_last_admin() and super().has_delete_permission(request, obj)

    @admin.action(description="Make a sign-in link for each selected user")
    def make_sign_in_links(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            if user.is_active:
                messages.success(request, f"Signs {user} in once: {sign_in_links.make_link(user)}")
            else:
                messages.warning(request, f"No link for {user}, who is disabled.")
