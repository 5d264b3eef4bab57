"""Turns symptoms into incidents, and tells of each once.

An incident is a row, changed by one survey at a time, together with the alerts that tell of it. So neither a second
worker nor a restart repeats one. It is told only once it has lasted, and is over only once that has lasted too, so
something that flaps is one incident. All that a topic has by then go in one message.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone

from dashboard.alerts.announcing import WORDING, announce
from dashboard.alerts.models import Incident, Topic
from dashboard.alerts.symptoms import Symptom, symptoms
from dashboard.base.bulk import batches, insert_many
from dashboard.base.transactions import recording, recording_or_writing
from dashboard.live.topics import publish

PATIENCE = timedelta(minutes=1)
SOURCE_PATIENCE = timedelta(minutes=3)  # a failed reading is tried again within two
BATCH_ROWS = 500

Key = tuple[str, str]


@dataclass
class _Changes:
    opened: list[Incident] = field(default_factory=list)
    changed: list[Incident] = field(default_factory=list)
    closed: list[Incident] = field(default_factory=list)
    news: list[tuple[Sequence[Incident], bool]] = field(default_factory=list)  # each with whether it is a recovery

    def __bool__(self) -> bool:
        return any(vars(self).values())


def survey() -> None:
    now = timezone.now()
    seen = {(symptom.topic, symptom.key): symptom for symptom in symptoms(now)}
    if _changes(seen, now):  # so that a quiet round takes no lock
        _store(seen, now)


@recording_or_writing
def _store(seen: Mapping[Key, Symptom], now: datetime) -> None:
    with recording("incidents"):
        changes = _changes(seen, now)
        insert_many(changes.opened)
        Incident.objects.bulk_update(changes.changed, ["cause", "is_told", "over_since"], BATCH_ROWS)
        for closed in batches(changes.closed, BATCH_ROWS):
            Incident.objects.filter(pk__in=[one.pk for one in closed]).delete()
        for incidents, is_recovery in changes.news:
            announce(incidents, is_recovery=is_recovery)
        publish("alerts")


def _changes(seen: Mapping[Key, Symptom], now: datetime) -> _Changes:
    changes, stored = _Changes(), {(one.topic, one.key): one for one in Incident.objects.order_by("pk")}
    changes.opened = [
        Incident(topic=one.topic, key=one.key, name=one.name, cause=one.cause, path=one.path, began_at=now)
        for key, one in seen.items()
        if one.health == "bad" and key not in stored
    ]
    untold: dict[str, list[Incident]] = defaultdict(list)
    recovered: dict[str, list[Incident]] = defaultdict(list)
    for key, incident in stored.items():
        health = seen[key].health if key in seen else None
        if health in ("bad", "unclear"):
            if incident.over_since:
                incident.over_since = None
                changes.changed.append(incident)
            if health == "bad" and not incident.is_told:
                incident.cause = seen[key].cause
                untold[incident.topic].append(incident)
        elif incident.over_since is None:
            incident.over_since = now
            changes.changed.append(incident)
        elif health == "good" and incident.is_told and WORDING[incident.topic].recovery:
            recovered[incident.topic].append(incident)
        elif _has_lasted(incident.over_since, PATIENCE, now):
            changes.closed.append(incident)
    for topic, incidents in untold.items():
        patience = SOURCE_PATIENCE if topic == Topic.SOURCE else PATIENCE
        if any(_has_lasted(one.began_at, patience, now) for one in incidents):
            for incident in incidents:
                incident.is_told = True
            changes.changed += incidents
            changes.news.append((incidents, False))
    for incidents in recovered.values():
        if any(_has_lasted(one.over_since or now, PATIENCE, now) for one in incidents):
            changes.closed += incidents
            changes.news.append((incidents, True))
    return changes


def _has_lasted(since: datetime, length: timedelta, now: datetime) -> bool:
    """A moment far ahead was written before the clock was set back."""
    return abs(now - since) >= length
