"""What `celery --app dashboard` finds, for Celery's own tools."""

import os

import django
from django.apps import apps

if not apps.ready:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    django.setup()

from dashboard.background import worker  # noqa: F401
from dashboard.background.broker import app

__all__ = ["app"]
