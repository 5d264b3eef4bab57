"""Signing in, and the profile page."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView, redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_safe
from django_htmx.http import HttpResponseClientRefresh

from dashboard.accounts import sign_in_links
from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.forms import EmailForm, SignInForm, SshKeyForm, TokenForm, password_form
from dashboard.accounts.models import User
from dashboard.accounts.tokens import make_token

CAME_BY_LINK = "came_by_link"


class SignInView(LoginView):
    template_name = "accounts/login.html"
    form_class = SignInForm
    redirect_authenticated_user = True

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # The session ended under an open page: reload it whole, or this form would be swapped into a part of it.
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        return super().get(request, *args, **kwargs)


@login_not_required
@never_cache
@require_GET
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    user = sign_in_links.redeem(secret)
    if not user:
        hours = sign_in_links.LIFETIME_HOURS
        messages.warning(request, f"That sign-in link no longer works: each works once, within {hours} hours.")
        return redirect("accounts:login")
    auth.login(request, user)
    request.session[CAME_BY_LINK] = True
    return redirect("/")


@login_not_required
def admin_login(request: HttpRequest) -> HttpResponse:
    """Django's admin sends here everyone whom it does not let in."""
    if isinstance(request.user, User):
        require_admin(request.user)
    return redirect_to_login(request.GET.get("next") or reverse("admin:index"))


def _asks_for_old_password(request: UserRequest) -> bool:
    # A link is how someone who forgot their password gets back in.
    return request.user.has_usable_password() and not request.session.get(CAME_BY_LINK)


@never_cache
def _profile_page(request: UserRequest, **shown: Any) -> HttpResponse:
    user = request.user
    context = {
        "password_form": password_form(user, _asks_for_old_password(request)),
        "email_form": EmailForm(initial={"email": user.email}),
        "sends_mail": bool(settings.EMAIL_HOST),
        "key_form": SshKeyForm(user),
        "token_form": TokenForm(),
        "keys": user.ssh_keys.order_by("pk"),
        "tokens": user.api_tokens.order_by("pk"),
    }
    return render(request, "accounts/profile.html", context | shown)


def _done(request: UserRequest, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("accounts:profile")


def _profile_action(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """A form's address stays in the address bar after an error, so opening it leads back to the profile."""

    @wraps(view)
    def action(request: UserRequest, **path_values: Any) -> HttpResponse:
        return view(request, **path_values) if request.method == "POST" else redirect("accounts:profile")

    return action


@require_safe
def profile(request: UserRequest) -> HttpResponse:
    return _profile_page(request)


@_profile_action
def set_password(request: UserRequest) -> HttpResponse:
    form = password_form(request.user, _asks_for_old_password(request), request.POST)
    if not form.is_valid():
        return _profile_page(request, password_form=form)
    auth.update_session_auth_hash(request, form.save())
    request.session.pop(CAME_BY_LINK, None)
    request.user.sign_in_links.all().delete()
    return _done(request, "Password saved. Your other browsers are signed out.")


@_profile_action
def set_email(request: UserRequest) -> HttpResponse:
    form = EmailForm(request.POST)
    if not form.is_valid():
        return _profile_page(request, email_form=form)
    request.user.email = form.cleaned_data["email"]
    request.user.save(update_fields=["email"])
    return _done(request, "Address saved." if request.user.email else "Address removed. You get no e-mail.")


@_profile_action
def add_key(request: UserRequest) -> HttpResponse:
    form = SshKeyForm(request.user, request.POST)
    if not form.is_valid():
        return _profile_page(request, key_form=form)
    form.cleaned_data["public_key"].save()
    return _done(request, "Key saved. It logs in to machines that you launch from now on.")


@_profile_action
def remove_key(request: UserRequest, key_id: int) -> HttpResponse:
    request.user.ssh_keys.filter(pk=key_id).delete()
    return _done(request, "Key removed. Machines that you already launched still accept it.")


@_profile_action
def add_token(request: UserRequest) -> HttpResponse:
    form = TokenForm(request.POST)
    if not form.is_valid():
        return _profile_page(request, token_form=form)
    # No redirect: carrying the token to another request would mean storing it.
    return _profile_page(request, new_token=make_token(request.user, form.cleaned_data["name"]))


@_profile_action
def revoke_token(request: UserRequest, token_id: int) -> HttpResponse:
    request.user.api_tokens.filter(pk=token_id).delete()
    return _done(request, "Token revoked.")
