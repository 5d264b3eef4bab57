from django.conf import settings

from dashboard.base.models import Installation


def installation() -> Installation:
    return Installation.objects.get_or_create(pk=1)[0]


def site_url() -> str:
    """The address that users open, without a trailing slash."""
    return settings.SITE_URL or installation().last_served_at
