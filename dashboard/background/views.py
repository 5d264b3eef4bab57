from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from dashboard.background import health


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        alive = health.is_alive(health.last_beat())
    except DatabaseError:
        return JsonResponse({"detail": "The database does not answer.", "code": "no_database"}, status=503)
    if not alive:
        return JsonResponse({"detail": "Background work is not running.", "code": "no_worker"}, status=503)
    return JsonResponse({"status": "ok"})
