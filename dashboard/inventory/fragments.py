from typing import Any

from django.http import QueryDict
from django.utils import timezone

from dashboard.accounts.models import User
from dashboard.inventory.models import Source
from dashboard.inventory.sources import DEMO_NAME
from dashboard.live.registry import fragment


@fragment("sources", "inventory/sources.html#cards", topics=["sources"])
def source_cards(user: User, params: QueryDict) -> dict[str, Any]:
    sources, now = list(Source.objects.all()), timezone.now()
    return {
        "sources": [(source, source.is_stale(now)) for source in sources],
        "has_local": any(source.kind == "local" for source in sources),
        "has_demo": any(source.name == DEMO_NAME for source in sources),
        "demo_name": DEMO_NAME,
    }
