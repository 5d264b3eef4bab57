from typing import Any

from django.db.models import Count
from django.http import QueryDict

from dashboard.accounts.access import require_admin
from dashboard.accounts.models import User
from dashboard.alerts.announcing import title_of
from dashboard.alerts.models import Channel, Incident, Topic
from dashboard.live.registry import fragment

SHOWN_INCIDENTS = 50


@fragment("alerts", "alerts/list.html#state", topics=["alerts"])
def alerts(user: User, params: QueryDict) -> dict[str, Any]:
    require_admin(user)
    incidents = Incident.objects.filter(is_told=True, over_since=None).order_by("-pk")
    return {
        "channels": Channel.objects.annotate(waiting=Count("alerts")).order_by("name"),
        "topic_count": len(Topic),
        "incidents": [(one, title_of([one])) for one in incidents[:SHOWN_INCIDENTS]],
        "incident_count": incidents.count(),
    }
