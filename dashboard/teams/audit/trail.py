"""Reading the audit trail, its page, and pruning it."""

from datetime import datetime, timedelta

from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.accounts.models import AuditEntry, User
from dashboard.base.transactions import delete_in_batches

KEPT_FOR = timedelta(days=400)
MAX_SEARCH_CHARACTERS = 200
PAGE_ROWS = 50


def entries(*, q: str = "", user: str = "", via: str = "", since: datetime | None = None) -> QuerySet[AuditEntry]:
    """Newest first. Each word of `q` must occur somewhere in an entry.

    `user` means whoever has that name now or, if nobody has, a deleted user who had it.
    """
    found = AuditEntry.objects.select_related("user")
    for word in q[:MAX_SEARCH_CHARACTERS].split():
        texts = ("user__username", "username", "action", "subject", "fields", "detail", "address")
        found = found.filter(Q(*((f"{text}__icontains", word) for text in texts), _connector=Q.OR))
    if name := user.strip()[:MAX_SEARCH_CHARACTERS]:
        holder = User.named(name)
        found = found.filter(user=holder) if holder else found.filter(user=None, username__iexact=name)
    narrowing = {"via": via, "at__gte": since}
    return found.filter(**{lookup: value for lookup, value in narrowing.items() if value})


def prune() -> None:
    delete_in_batches(AuditEntry.objects.filter(at__lt=timezone.now() - KEPT_FOR))


@require_safe
def page(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    asked = request.GET
    found = entries(q=asked.get("q", ""), user=asked.get("user", ""), via=asked.get("via", ""))
    shown = Paginator(found, PAGE_ROWS).get_page(asked.get("page"))
    return render(request, "teams/audit.html", {"page": shown, "ways": AuditEntry.Via.choices, "days": KEPT_FOR.days})
