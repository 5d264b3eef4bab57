"""`user` in a fragment's parameters only picks what wakes it. What it shows is always the signed-in user's."""

from typing import Any

from django.core.paginator import Paginator
from django.http import QueryDict

from dashboard.accounts.models import User
from dashboard.live.registry import fragment
from dashboard.notifications import inbox

TOPICS = ["notifications:{user}"]
SHOWN_AT_ONCE = 3
PAGE_ROWS = 50


@fragment("unread-count", "notifications/unread.html#count", TOPICS)
def unread_count(user: User, params: QueryDict) -> dict[str, Any]:
    return {"count": inbox.unread(user).count()}


@fragment("unread-newest", "notifications/unread.html#newest", TOPICS)
def unread_newest(user: User, params: QueryDict) -> dict[str, Any]:
    return {"notifications": inbox.unread(user)[:SHOWN_AT_ONCE]}


@fragment("notification-list", "notifications/list.html#list", TOPICS)
def notification_list(user: User, params: QueryDict) -> dict[str, Any]:
    page = Paginator(inbox.newest_first(user), PAGE_ROWS).get_page(params.get("page"))
    return {"page": page, "newest_unread": inbox.unread(user).first(), "no_params": QueryDict()}
