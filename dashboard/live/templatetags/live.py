from typing import Any

from django import template
from django.http import QueryDict
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.safestring import SafeString

from dashboard.live.registry import FRAGMENTS, digest

register = template.Library()


@register.simple_tag(takes_context=True)
def live(context: template.Context, name: str, params: QueryDict | None = None, **named: Any) -> SafeString:
    """Draw a registered fragment, wrapped in what the browser needs to subscribe to it."""
    query = urlencode(named) if params is None else params.urlencode()
    token = str(context["csrf_token"])
    html = FRAGMENTS[name].render(context["user"], query, token)
    return format_html(
        '<div style="display: contents" data-live="{}" data-query="{}" data-token="{}" data-digest="{}">{}</div>',
        name,
        query,
        token,
        digest(html),
        html,
    )
