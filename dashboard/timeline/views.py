from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.accounts.access import UserRequest
from dashboard.accounts.models import CalendarFeed
from dashboard.search.views import filtered_page
from dashboard.timeline import calendar_feed
from dashboard.timeline.forms import PlanForm


@require_safe
def plan(request: UserRequest) -> HttpResponse:
    return filtered_page(request, PlanForm(request.GET), "timeline/plan.html")


@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def calendar(request: UserRequest) -> HttpResponse:
    address = ""
    if request.method == "POST":  # no redirect: carrying the address to another request would mean storing it
        site = settings.SITE_URL or request.build_absolute_uri("/").rstrip("/")
        address = site + calendar_feed.make_address(request.user)
    feed = CalendarFeed.objects.filter(user=request.user).first()
    return render(request, "timeline/calendar.html", {"address": address, "feed": feed})


@require_POST
def revoke_calendar(request: UserRequest) -> HttpResponse:
    calendar_feed.revoke_address(request.user)
    messages.success(request, "Address revoked. Calendars that use it get no more updates.")
    return redirect("timeline:calendar")


@login_not_required
@require_safe
@never_cache
def feed(request: HttpRequest) -> HttpResponse:
    if not (user := calendar_feed.owner_of(request.GET.get("key", ""))):
        text = "This calendar address is unknown, or was replaced. Make a new one from your profile.\n"
        return HttpResponse(text, "text/plain; charset=utf-8", status=404)
    return HttpResponse(calendar_feed.calendar_of(user), "text/calendar; charset=utf-8")
