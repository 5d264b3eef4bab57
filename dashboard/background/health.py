"""Whether background work is alive, as any process can see it."""

from datetime import datetime, timedelta

from django.utils import timezone

from dashboard.background.models import Heartbeat
from dashboard.base.transactions import writing

BEAT_SECONDS = 4
SILENCE = timedelta(seconds=4 * BEAT_SECONDS)


def beat() -> None:
    with writing():
        Heartbeat(pk=1, at=timezone.now()).save()


def last_beat() -> datetime | None:
    return Heartbeat.objects.values_list("at", flat=True).first()


def is_alive(beat_at: datetime | None) -> bool:
    return beat_at is not None and timezone.now() - beat_at < SILENCE
