"""Single-use links that sign a user in without a password."""

from datetime import timedelta

from django.urls import reverse
from django.utils import timezone

from dashboard.accounts.access import require_active
from dashboard.accounts.digests import digest_of, new_secret
from dashboard.accounts.models import SignInLink, User
from dashboard.base.installation import site_url

LIFETIME_HOURS = 24


def make_link(user: User) -> str:
    require_active(user)
    now = timezone.now()
    SignInLink.objects.filter(expires_at__lte=now).delete()
    secret = new_secret()
    user.sign_in_links.create(digest=digest_of(secret), expires_at=now + timedelta(hours=LIFETIME_HOURS))
    return site_url() + reverse("accounts:link", args=[secret])


def redeem(secret: str) -> User | None:
    """Use a link up and return its user, or None if it is used, expired or unknown."""
    links = SignInLink.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now(), user__is_active=True)
    link = links.select_related("user").first()
    # Of two requests that race, only one deletes the row.
    return link.user if link and links.delete()[0] else None
