"""Notifications about named things, such as machines. The last one about a thing is always true of it.

The same news of several things is one notification that names them. A thing is taken out of it when what it says of the
thing no longer holds.
"""

import re
import uuid
from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import Max, QuerySet
from django.utils import timezone

from dashboard.accounts.models import MailTopic
from dashboard.background.leases import wake
from dashboard.base.compiled import compiled
from dashboard.notifications.models import Mention, Notification
from dashboard.notifications.sending import announce_change, changing_inbox

GATHER_FOR = timedelta(minutes=1)
NAMES_IN_TITLE = 5


@dataclass(frozen=True)
class News:
    title_pattern: str  # such as "{names} {is|are} stopped"
    text: str
    path_for_many: str
    action: str = "Open"
    moment: datetime | None = None
    urgent: bool = False
    simulated: bool = False
    topic: MailTopic = MailTopic.PROBLEM


def tell(user_id: int, news: News, mention: Mention) -> None:
    """Inside the transaction of the change that it reports."""
    with changing_inbox(user_id):
        _tell(user_id, news, mention)


def _tell(user_id: int, news: News, mention: Mention) -> None:
    now, own = timezone.now(), Notification.objects.filter(user=user_id)
    last_id = own.filter(mentions__thing_id=mention.thing_id).aggregate(last=Max("pk"))["last"] or 0
    alike = own.filter(
        title_pattern=news.title_pattern,
        text=news.text,
        simulated=news.simulated,
        action=news.action,
        topic=news.topic,
        **({"moment__range": (news.moment - GATHER_FOR, news.moment)} if news.moment else {}),
    )
    notification = alike.filter(pk__gt=last_id, read=False, created_at__range=(now - GATHER_FOR, now)).last()
    joins = notification is not None
    if notification is None:
        notification = Notification.objects.create(
            user_id=user_id, key=uuid.uuid4().hex, due_at=now if settings.EMAIL_HOST else None, **vars(news)
        )
    mention.notification = notification
    mention.save()
    _reword(notification)  # which locks it, so that no mail of the old wording begins from here on
    if joins and settings.EMAIL_HOST:  # whoever joins after the first mail is named in one more
        wake(Notification.objects.filter(pk=notification.pk, due_at=None), notification.created_at + GATHER_FOR)


def retract(changed_facts: Mapping[UUID, Set[str]]) -> None:
    """By thing, the facts that are no longer as they were."""
    standing = _standing(list(changed_facts))
    if untrue := [one.pk for one in standing if one.fact in changed_facts[one.thing_id]]:
        take_out(Mention.objects.filter(pk__in=untrue))


@compiled
def _standing(thing_ids: list[UUID]) -> QuerySet[Mention]:
    return Mention.objects.filter(thing_id__in=thing_ids).exclude(fact="")


def take_out(mentions: QuerySet[Mention]) -> None:
    for notification in Notification.objects.filter(pk__in=mentions.values("notification")):
        with changing_inbox(notification.user_id):
            mentions.filter(notification=notification).delete()
            _reword(notification)


def _reword(notification: Notification) -> None:
    row, count = Notification.objects.filter(pk=notification.pk), notification.mentions.count()
    announce_change(notification.user_id)
    if not (first := list(notification.mentions.order_by("pk")[:NAMES_IN_TITLE])):
        row.delete()
        return
    names = [one.name for one in first] + ([f"{count - len(first):,} more"] if count > len(first) else [])
    listed = f"{', '.join(names[:-1])} and {names[-1]}" if count > 1 else names[0]
    title = re.sub(r"\{(\w*)\|(\w*)\}", r"\2" if count > 1 else r"\1", notification.title_pattern)
    row.update(title=title.replace("{names}", listed), path=notification.path_for_many if count > 1 else first[0].path)
