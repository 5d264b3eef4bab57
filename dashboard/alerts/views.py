from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from dashboard.accounts.access import UserRequest, require_admin
from dashboard.alerts import channels
from dashboard.alerts.forms import ChannelForm
from dashboard.base.refusals import Conflict, Invalid


@require_http_methods(["GET", "POST"])
def alert_list(request: UserRequest) -> HttpResponse:
    require_admin(request.user)
    form = ChannelForm(None, request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            channel = channels.add_channel(**form.cleaned_data)
        except (Invalid, Conflict) as refusal:
            form.add_error("name", str(refusal))
        else:
            messages.success(request, f"The channel {channel} is added. Send it a test to see that it works.")
            return redirect("alerts:list")
    return render(request, "alerts/list.html", {"form": form})


@require_http_methods(["GET", "POST"])
def change(request: UserRequest, name: str) -> HttpResponse:
    require_admin(request.user)
    channel = channels.channel_named(name)
    form = ChannelForm(channel, request.POST if request.method == "POST" else None)
    if form.is_valid():
        channels.change_channel(name, **form.cleaned_data)
        messages.success(request, f"The channel {channel} is saved.")
        return redirect("alerts:list")
    return render(request, "alerts/channel.html", {"form": form, "channel": channel})


@require_POST
def delete(request: UserRequest, name: str) -> HttpResponse:
    require_admin(request.user)
    channels.delete_channel(name)
    messages.success(request, f"The channel {name} is deleted.")
    return redirect("alerts:list")


@require_POST
def send_test(request: UserRequest, name: str) -> HttpResponse:
    require_admin(request.user)
    if error := channels.send_test(name):
        messages.error(request, f"The test did not reach {name}. {error}")
    else:
        messages.success(request, f"The test was sent to {name}, and its service took it.")
    return redirect("alerts:list")
