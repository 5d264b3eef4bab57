"""Whether background work is alive, as any process can see it."""

from datetime import datetime, timedelta

from django.db.models import Max
from django.utils import timezone

from dashboard.background.computers import this_computer
from dashboard.background.models import Heartbeat
from dashboard.base.transactions import recording

BEAT_SECONDS = 4
SILENCE = timedelta(seconds=4 * BEAT_SECONDS)


def beat() -> None:
    computer = this_computer()
    with recording():
        if not Heartbeat.objects.filter(computer=computer).update(at=timezone.now()):
            Heartbeat.objects.get_or_create(computer=computer, defaults={"at": timezone.now()})


def last_beat(computer: str | None = None) -> datetime | None:
    """On that computer, or on any."""
    beats = Heartbeat.objects.all() if computer is None else Heartbeat.objects.filter(computer=computer)
    newest: datetime | None = beats.aggregate(newest=Max("at"))["newest"]
    return newest


def is_alive(beat_at: datetime | None) -> bool:
    return beat_at is not None and abs(timezone.now() - beat_at) < SILENCE
