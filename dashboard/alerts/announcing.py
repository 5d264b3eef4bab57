"""Words one message for the incidents of one topic, and hands it to the channels and the admins."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.text import Truncator

from dashboard.alerts.models import Alert, Channel, Incident, Topic
from dashboard.background.leases import wake
from dashboard.base.transactions import lock_also
from dashboard.notifications.sending import notify_admins

NAMED = 5
# Together they keep a message under the 1,024 characters of the strictest service.
NAME_LENGTH, CAUSE_LENGTH, SINGLE_CAUSE_LENGTH = 80, 80, 600


@dataclass(frozen=True)
class Wording:
    """Titles for one incident, by its name, and for several, by their number."""

    trouble: tuple[str, str]
    path_for_many: str
    recovery: tuple[str, str] | None = None
    tells_admins: bool = False  # of the other topics, the apps that own them tell whom they concern


WORDING: dict[str, Wording] = {
    Topic.NODE: Wording(
        ("The node {} is down", "{} nodes are down"),
        "/nodes/?availability=offline",
        ("The node {} is back", "{} nodes are back"),
        tells_admins=True,
    ),
    Topic.GPU: Wording(
        ("{} is down", "{} GPUs are down"), "/nodes/", ("{} is back", "{} GPUs are back"), tells_admins=True
    ),
    Topic.SOURCE: Wording(
        ("The source {} cannot be read", "{} sources cannot be read"),
        "/sources/",
        ("The source {} can be read again", "{} sources can be read again"),
        tells_admins=True,
    ),
    Topic.ORPHAN: Wording(("The machine {} has no record", "{} machines have no record"), "/sources/"),
    Topic.BUDGET: Wording(("The project {}", "{} projects are near or at their budgets"), "/projects/"),
    Topic.WAIT: Wording(("{} has waited for an hour", "{} launches have waited for an hour"), "/machines/"),
}


def title_of(incidents: Sequence[Incident], *, is_recovery: bool = False) -> str:
    wording = WORDING[incidents[0].topic]
    of_one, of_many = wording.recovery if is_recovery and wording.recovery else wording.trouble
    if len(incidents) > 1:
        return of_many.format(f"{len(incidents):,}")
    return of_one.format(Truncator(incidents[0].name).chars(NAME_LENGTH))


def announce(incidents: Sequence[Incident], *, is_recovery: bool) -> None:
    """Inside the transaction that marks them as told."""
    topic, wording = incidents[0].topic, WORDING[incidents[0].topic]
    title, text = title_of(incidents, is_recovery=is_recovery), _text(incidents, is_recovery)
    path = wording.path_for_many if len(incidents) > 1 else incidents[0].path
    path = path.partition("?")[0] if is_recovery else path  # that filter no longer finds them
    # Locked, so that a delivery which is ending either sees these alerts or leaves its channel to be woken here.
    channels = [channel for channel in lock_also(Channel.objects.all()) if topic in channel.topics]
    Alert.objects.bulk_create(
        Alert(channel=channel, title=title, text=text, path=path, is_recovery=is_recovery) for channel in channels
    )
    wake(Channel.objects.filter(pk__in=[channel.pk for channel in channels], due_at=None))
    if wording.tells_admins:
        notify_admins(key=uuid.uuid4().hex, title=title, text=text, path=path, urgent=not is_recovery)


def _text(incidents: Sequence[Incident], is_recovery: bool) -> str:
    if len(incidents) == 1:
        return "Nothing is wrong with it now." if is_recovery else _cause(incidents[0], SINGLE_CAUSE_LENGTH)
    lines = [Truncator(one.name).chars(NAME_LENGTH) for one in incidents[:NAMED]]
    more = [f"{len(incidents) - NAMED:,} more"] if len(incidents) > NAMED else []
    if is_recovery or len({one.cause for one in incidents}) == 1:
        *others, last = lines + more
        shared = "" if is_recovery else f" For each: {_cause(incidents[0], 3 * CAUSE_LENGTH)}"
        return f"{', '.join(others)} and {last}.{shared}"
    lines = [f"{name}: {_cause(one, CAUSE_LENGTH)}" for name, one in zip(lines, incidents, strict=False)]
    return "\n".join(lines + [f"And {rest}." for rest in more])


def _cause(incident: Incident, length: int) -> str:
    return Truncator(" ".join(incident.cause.split()) or "No cause is known.").chars(length)
