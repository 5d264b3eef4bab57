from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.contrib import messages
from django.contrib.auth.forms import UsernameField
from django.core.paginator import Paginator
from django.db.models import Count, Exists, Max, OuterRef
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.models import Identity, Project, Role, User
from dashboard.accounts.settings import LOOPBACK, oidc_provider
from dashboard.base.fingerprints import fingerprint
from dashboard.base.refusals import Conflict, Invalid, Refusal
from dashboard.base.templatetags.display import number
from dashboard.base.transactions import writing
from dashboard.machines.access import find_machine
from dashboard.machines.actions import handing_over
from dashboard.machines.actions.handing_over import why_not_hand_over, why_only_admins
from dashboard.machines.actions.shutting_out import fate_of, stopped_by_demotion
from dashboard.machines.models import Machine
from dashboard.teams.people import changes

PAGE_ROWS = 50
MACHINES_LISTED = 20
LOOPBACK_WARNING = (
    "This link opens only on the computer that runs Nodeyard. For other computers, set NODEYARD_URL to the address "
    "that they will use, and start it with --host or behind a proxy."
)


class ProjectsField(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Project) -> str:
        limits = [(obj.max_gpus_per_member, "for each member"), (obj.max_gpus, "in all")]
        told = [f"{number(gpus)} GPU{pluralize(gpus)} {whose}" for gpus, whose in limits if gpus is not None]
        return f"{obj.name} · {', '.join(told) or 'no GPU limit'}"


class InvitationForm(forms.Form):
    username = UsernameField(
        max_length=150, validators=[User.username_validator], help_text="Letters, digits and @ . + - _"
    )
    role = forms.ChoiceField(
        choices=Role, initial=Role.MEMBER, help_text="A viewer looks, a member also launches, an admin manages all."
    )
    projects = ProjectsField(
        Project.objects.order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        initial=lambda: Project.objects.filter(name=Project.DEFAULT_NAME),
    )


@require_http_methods(["GET", "HEAD", "POST"])
@never_cache  # it may show a link
def people(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    if request.method != "POST":
        return _page(request)
    form = InvitationForm(request.POST)
    if form.is_valid():
        try:
            return _page_with_link(request, *changes.invite(**form.cleaned_data))
        except Conflict as refusal:
            form.add_error("username", str(refusal))
    return _page(request, form=form)


@require_http_methods(["GET", "POST"])
@never_cache
def person(request: UserRequest, user_id: int) -> HttpResponse:
    """Takes the buttons of one row."""
    require_admin(request.user)
    back = redirect(_list_url(request))
    if request.method != "POST":
        return back
    if "link" in request.POST:
        return _page_with_link(request, *changes.renew_link(user_id))
    if "enable" in request.POST:
        user = changes.change_user(user_id, active=True)
        messages.success(request, f"{user} is enabled. Old tokens and links stay ended, and machines stay stopped.")
        return back
    if (role := request.POST.get("role", "")) not in Role.values:
        raise Invalid(f"The role must be one of {', '.join(Role.values)}.")
    if question := _ask_before_demoting(request, changes.user_with(user_id), role):
        return question
    try:
        user = changes.change_user(user_id, role=role)
    except Conflict as refusal:
        messages.warning(request, str(refusal))
        return back
    messages.success(request, f"{user} is now {'an' if user.is_admin else 'a'} {role}.")
    return redirect("/") if user == request.user and not user.is_admin else back


def _ask_before_demoting(request: UserRequest, user: User, role: str) -> HttpResponse | None:
    names = [] if role == Role.ADMIN else [machine.name for machine in stopped_by_demotion(user)]
    if not names or request.POST.get("accepted") == fingerprint(names):
        return None
    context = {
        "question": f"Make {user} a {role}?",
        "lead": "Only an admin may have a plain process, so these machines stop. They keep their files.",
        "effects": names,
        "hidden": {"role": role, "accepted": fingerprint(names)},
        "button": "Change the role and stop them",
        "parent": "People",
        "parent_url": _list_url(request),
    }
    return render(request, "components/confirm.html", context)


@require_http_methods(["GET", "POST"])
def disable(request: UserRequest, user_id: int) -> HttpResponse:
    """Asks first. Afterwards the same page lists the machines that are left."""
    require_admin(request.user)
    if request.method == "POST":
        changes.change_user(user_id, active=False)
        return redirect("teams:disable", user_id)
    user = changes.user_with(user_id)
    machines = Machine.objects.alive().filter(launch__owner=user).for_lists().prefetch_related("source")
    page = Paginator(machines, MACHINES_LISTED).get_page(request.GET.get("page"))
    rows = [(one, fate_of(one), why_not_hand_over(one), why_only_admins(one)) for one in page]
    heirs = User.objects.filter(is_active=True).exclude(role=Role.VIEWER).exclude(pk=user.pk).order_by("username")
    return render(request, "teams/disable.html", {"person": user, "page": page, "rows": rows, "heirs": heirs})


@require_POST
def hand_over(request: UserRequest, user_id: int) -> HttpResponse:
    require_admin(request.user)
    try:
        with writing():
            machine, heir = (
                find_machine(request.POST.get("machine", "")),
                changes.user_named(request.POST.get("to", "")),
            )
            if machine.launch.owner_id != user_id:
                raise Conflict(f"{machine.name} belongs to {machine.launch.owner} by now.")
            handing_over.hand_over(request.user, machine.id, heir)
        messages.success(request, f"{machine.name} now belongs to {heir}.")
    except Refusal as refusal:
        messages.warning(request, str(refusal))
    return redirect("teams:disable", user_id)


def _list_url(request: UserRequest) -> str:
    """The list, with the search and the page that the admin was on."""
    return reverse("teams:people", query=request.GET)


def _page_with_link(request: UserRequest, user: User, link: str) -> HttpResponse:
    # No redirect: carrying the link to another request would mean storing it.
    ends_at = user.sign_in_links.aggregate(last=Max("expires_at"))["last"]
    warning = LOOPBACK_WARNING if urlsplit(link).hostname in LOOPBACK else ""
    return _page(request, link=link, linked=user, link_ends_at=ends_at, link_warning=warning)


def _page(request: UserRequest, **shown: Any) -> HttpResponse:
    provider = oidc_provider()
    users = User.objects.filter(username__icontains=request.GET.get("q", "").strip()[:150]).annotate(
        link_ends_at=Max("sign_in_links__expires_at"),
        is_connected=Exists(Identity.objects.filter(user=OuterRef("pk"), issuer=provider.issuer if provider else "")),
    )
    ordered = users.order_by("-is_active", "username").prefetch_related("projects")
    page = Paginator(ordered, PAGE_ROWS).get_page(request.GET.get("page"))
    machines = dict(Machine.objects.alive().order_by().values_list("launch__owner").annotate(Count("pk")))
    context = {
        "page": page,
        "rows": [(user, machines.get(user.pk, 0)) for user in page],
        "form": InvitationForm(),
        "list_url": _list_url(request),
        "roles": Role.choices,
        "provider": provider,
        "now": timezone.now(),
    }
    return render(request, "teams/people.html", context | shown)
