"""The pages for signing in."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.signals import user_logged_out
from django.contrib.auth.views import LoginView, redirect_to_login
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET
from django_htmx.http import HttpResponseClientRefresh

from dashboard.accounts import sign_in_links
from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.audit import record
from dashboard.accounts.forms import SignInForm
from dashboard.accounts.models import User
from dashboard.accounts.rate_limits import Uncounted
from dashboard.accounts.settings import oidc_provider
from dashboard.accounts.signing_in import CAME_BY_LINK, DEAD_LINKS, count_password_try, network_of, sign_in
from dashboard.base.refusals import TooFast, with_status_of
from dashboard.base.transactions import lock_row, recording


class SignInView(LoginView):
    template_name = "accounts/login.html"
    form_class = SignInForm
    redirect_authenticated_user = True

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # The session ended under an open page: reload it whole, or this form would be swapped into a part of it.
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        return super().get(request, *args, **kwargs)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        typed_name = request.POST.get("username", "")
        try:
            count_password_try(request, typed_name)
        except (TooFast, Uncounted) as refusal:
            form = SignInForm(request, initial={"username": typed_name})
            return with_status_of(refusal, self.render_to_response(self.get_context_data(form=form, refusal=refusal)))
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        return sign_in(self.request, form.get_user(), "a password", HttpResponseRedirect(self.get_success_url()))

    def form_invalid(self, form: Any) -> HttpResponse:
        # Only a name that exists, since people do type their password into the wrong field.
        if user := User.named(form.cleaned_data.get("username", "")):
            record("was refused a sign-in as", user.username, detail="With a password")
        return super().form_invalid(form)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(provider=oidc_provider(), **kwargs)


@login_not_required
@never_cache
@require_GET
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    return _enter_by_link(request, secret, "/") or _dead_link(request)


@login_not_required
@never_cache
def welcome(request: HttpRequest, secret: str) -> HttpResponse:
    if request.method != "POST":
        user = sign_in_links.user_of(secret)
        return render(request, "accounts/welcome.html", {"invited": user}) if user else _dead_link(request)
    if not (reply := _enter_by_link(request, secret, "accounts:profile")):
        return _dead_link(request)
    connect = f"Connect {provider.name}, or set" if (provider := oidc_provider()) else "Set"
    messages.info(request, f"You are signed in. {connect} a password, so that you can sign in again.")
    return reply


def _enter_by_link(request: HttpRequest, secret: str, then: str) -> HttpResponse | None:
    """None if the link does not work."""
    if not (user := sign_in_links.user_of(secret)):
        return None
    with recording():
        lock_row(User, user.pk)
        if not sign_in_links.use_up(secret):
            return None
        reply = sign_in(request, user, "a link", redirect(then))
    request.session[CAME_BY_LINK] = True
    return reply


def _dead_link(request: HttpRequest) -> HttpResponse:
    """Only these count against the limit, so a link that works can never be locked out."""
    DEAD_LINKS.count(network_of(request))
    messages.warning(request, "That sign-in link no longer works: each works once, and expires. Ask for a new one.")
    return redirect("accounts:login")


@receiver(user_logged_out)
def _record_sign_out(user: User | None, **signal: Any) -> None:
    """By the signal, since Django's admin has a way out of its own."""
    if user:
        record("signed out")


def admin_password(request: UserRequest) -> HttpResponse:
    """In place of the admin's own form, which would neither limit guesses nor record the change."""
    require_admin(request.user)
    return redirect("accounts:profile")


@login_not_required
def admin_login(request: HttpRequest) -> HttpResponse:
    """Django's admin sends here everyone whom it does not let in."""
    if isinstance(request.user, User):
        require_admin(request.user)
    return redirect_to_login(request.GET.get("next") or reverse("admin:index"))
