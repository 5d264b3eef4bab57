from typing import Any

from django import template
from django.http import HttpRequest, QueryDict

from dashboard.search.forms import NodesForm
from dashboard.search.to_compose import FROM_NODES, carry

register = template.Library()


@register.inclusion_tag("search/left_behind.html")
def left_behind(request: HttpRequest) -> dict[str, Any]:
    """For the composer: what "Use in Compose" could not bring. Worked out again, so that a link cannot word it."""
    if FROM_NODES not in request.GET:
        return {}
    form = NodesForm(QueryDict(request.GET[FROM_NODES]))
    return {"parts": carry(form).left_behind, "query": form.query()}
