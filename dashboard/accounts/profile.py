"""The profile page and its forms."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.accounts import ssh_keys
from dashboard.accounts.access import UserRequest
from dashboard.accounts.audit import record
from dashboard.accounts.forms import EmailForm, MailTopicsForm, SshKeyForm, TokenForm, password_form
from dashboard.accounts.models import Identity, User
from dashboard.accounts.settings import oidc_provider
from dashboard.accounts.signing_in import CAME_BY_LINK, PASSWORDS_FOR_ONE_USER
from dashboard.accounts.tokens import make_token
from dashboard.base.transactions import recording, writing


def _asks_for_old_password(request: UserRequest) -> bool:
    # A link is how someone who forgot their password gets back in.
    return request.user.has_usable_password() and not request.session.get(CAME_BY_LINK)


@never_cache
def _profile_page(request: UserRequest, **shown: Any) -> HttpResponse:
    user = request.user
    site = settings.SITE_URL or request.build_absolute_uri("/").rstrip("/")
    context = {
        "password_form": password_form(user, _asks_for_old_password(request)),
        "email_form": EmailForm(initial={"email": user.email}),
        "topics_form": MailTopicsForm(user),
        "sends_mail": bool(settings.EMAIL_HOST),
        "provider": (provider := oidc_provider()),
        "identity": provider and Identity.objects.filter(user=user, issuer=provider.issuer).first(),
        "key_form": SshKeyForm(user),
        "token_form": TokenForm(),
        "keys": user.ssh_keys.order_by("pk"),
        "tokens": user.api_tokens.order_by("pk"),
        "install_command": f"pipx install --force {site}{reverse('accounts:client_wheel')}",
        "login_command": f"nyard login {site}",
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
    if asks_for_old := _asks_for_old_password(request):
        PASSWORDS_FOR_ONE_USER.count("change", request.session.session_key or "")
    form = password_form(request.user, asks_for_old, request.POST)
    if not form.is_valid():
        return _profile_page(request, password_form=form)
    user = form.save(commit=False)
    with writing():
        # The password alone: hashing is slow, and an admin may have disabled or demoted the user meanwhile.
        user.save(update_fields=["password"])
        user.sign_in_links.all().delete()
        record("set their password")
    auth.update_session_auth_hash(request, request.user)
    request.session.pop(CAME_BY_LINK, None)
    return _done(request, "Password saved. Your other browsers are signed out.")


@_profile_action
def disconnect(request: UserRequest) -> HttpResponse:
    with recording():
        if Identity.objects.filter(user=request.user).delete()[0]:
            record("disconnected their OIDC account")
    return _done(request, "Disconnected. You now sign in with a password or a link.")


@_profile_action
def set_email(request: UserRequest) -> HttpResponse:
    form = EmailForm(request.POST)
    if not form.is_valid():
        return _profile_page(request, email_form=form)
    email = form.cleaned_data["email"]
    with writing():  # or an admin's save of the whole user could undo it
        if User.objects.filter(pk=request.user.pk).exclude(email=email).update(email=email):
            record("changed their e-mail address")
    return _done(request, "Address saved." if email else "Address removed. You get no e-mail.")


@_profile_action
def set_mail_topics(request: UserRequest) -> HttpResponse:
    form = MailTopicsForm(request.user, request.POST)
    if not form.is_valid():
        return _profile_page(request, topics_form=form)
    if form.unmailed_topics != request.user.unmailed_topics:
        with writing():  # as for the address
            User.objects.filter(pk=request.user.pk).update(unmailed_topics=form.unmailed_topics)
            record("chose which notifications are mailed")
    return _done(request, "Saved. The others still appear under Notifications.")


@_profile_action
def add_key(request: UserRequest) -> HttpResponse:
    form = SshKeyForm(request.user, request.POST)
    if not ssh_keys.save_key(form):
        return _profile_page(request, key_form=form)
    return _done(request, "Key saved. It logs in to your machines, except virtual ones that Nodeyard cannot enter.")


@_profile_action
def remove_key(request: UserRequest, key_id: int) -> HttpResponse:
    ssh_keys.remove_key(request.user, key_id)
    return _done(request, "Key removed. Only virtual machines that Nodeyard cannot enter still accept it.")


@_profile_action
def add_token(request: UserRequest) -> HttpResponse:
    form = TokenForm(request.POST)
    if not form.is_valid():
        return _profile_page(request, token_form=form)
    # No redirect: carrying the token to another request would mean storing it.
    return _profile_page(request, new_token=make_token(request.user, form.cleaned_data["name"]))


@_profile_action
@recording()
def revoke_token(request: UserRequest, token_id: int) -> HttpResponse:
    for token in request.user.api_tokens.filter(pk=token_id):
        if token.delete()[0]:
            record("revoked API token", token.name)
    return _done(request, "Token revoked.")
