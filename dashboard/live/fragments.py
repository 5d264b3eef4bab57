from typing import Any

from django.http import QueryDict

from dashboard.background import health
from dashboard.live.registry import fragment


@fragment("worker", "live/status.html#worker", topics=["clock"])
def worker(user: Any, params: QueryDict) -> dict[str, Any]:
    beat_at = health.last_beat()
    return {"alive": health.is_alive(beat_at), "beat_at": beat_at}
