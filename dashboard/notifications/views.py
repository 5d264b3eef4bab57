from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST, require_safe

from dashboard.accounts.access import UserRequest
from dashboard.base.refusals import NotFound
from dashboard.notifications import inbox


@require_safe
def notification_list(request: UserRequest) -> HttpResponse:
    context = {"page_number": request.GET.get("page", "1"), "kept_days": inbox.KEPT_DAYS}
    return render(request, "notifications/list.html", context)


@require_GET
def follow(request: UserRequest, notification_id: int) -> HttpResponse:
    notification = inbox.newest_first(request.user).filter(pk=notification_id).first()
    if not notification:
        raise NotFound(f"That notification is another user’s, or more than {inbox.KEPT_DAYS} days old.")
    inbox.mark_read(request.user, pk=notification_id)
    return HttpResponseRedirect(notification.path)


@require_POST
def dismiss(request: UserRequest, notification_id: int) -> HttpResponse:
    inbox.mark_read(request.user, pk=notification_id)
    return HttpResponse()


@require_POST
def dismiss_up_to(request: UserRequest, notification_id: int) -> HttpResponse:
    """One that arrived after the page was drawn has not been seen, so it stays unread."""
    inbox.mark_read(request.user, pk__lte=notification_id)
    return redirect("notifications:list")
