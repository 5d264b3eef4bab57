from typing import Any

from django.http import QueryDict
from django.utils import timezone

from dashboard.accounts.models import User
from dashboard.background.computers import this_computer
from dashboard.inventory.configuring import with_titles
from dashboard.inventory.models import Source
from dashboard.inventory.readings import vanished_counts
from dashboard.inventory.sources import DEMO_NAME, added_presets
from dashboard.live.registry import fragment
from scheduler_core.model.durations import duration_text
from scheduler_core.providers.registry import KINDS


@fragment("sources", "inventory/sources.html#cards", topics=["sources"])
def source_cards(user: User, params: QueryDict) -> dict[str, Any]:
    now = timezone.now()
    sources = Source.objects.prefetch_related("orphans", "projects")
    vanished = vanished_counts([it for it in sources if user.is_admin and it.reads_itself and it.can_launch])
    cards = [
        {
            "source": source,
            "error": with_titles(source, source.error),
            "warnings": [with_titles(source, warning) for warning in source.warnings],
            "stale": source.is_stale(now),
            "interval": duration_text(source.interval_seconds),
            "vanished": vanished.get(source.pk, 0),
        }
        for source in sources
    ]
    return {"cards": cards, "demo_name": DEMO_NAME}


@fragment("source-kinds", "inventory/choose.html#kinds", topics=["sources"])
def source_kinds(user: User, params: QueryDict) -> dict[str, Any]:
    kinds = {name: kind for name, kind in KINDS.items() if kind.reader and not kind.only_one}
    return {
        "own": {name: kind for name, kind in kinds.items() if not kind.paid and not kind.presets},
        "paid": {name: kind for name, kind in kinds.items() if kind.paid},
        "public": {name: kind for name, kind in kinds.items() if kind.presets},
        "added": added_presets(),
        "has_local": Source.objects.filter(computer=this_computer()).exists(),
        "has_demo": Source.objects.filter(name=DEMO_NAME).exists(),
    }
