from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.inventory.models import Source
from dashboard.machines.models import Machine
from dashboard.overview import demo
from scheduler_core.providers.registry import THIS_COMPUTER


@require_safe
@never_cache  # each visit needs its own page_id, or Back and Launch would lead to the earlier machine
def home(request: UserRequest) -> HttpResponse:
    is_new = not Source.objects.exclude(kind=THIS_COMPUTER).exists() and not Machine.objects.exists()
    return render(request, "overview/first_run.html" if is_new and request.user.is_admin else "overview/home.html")


@require_safe
@never_cache
def templates(request: UserRequest) -> HttpResponse:
    return render(request, "overview/templates.html")


@require_POST
def add_demo(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    source = demo.add_demo()
    messages.success(request, f"The demo's {source.node_count} simulated nodes are loaded. Remove them under Sources.")
    return redirect("overview:home")


@require_POST
def remove_demo(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    demo.remove_demo()
    messages.success(request, "The demo is removed, with its simulated machines and its history.")
    return redirect("inventory:list")
