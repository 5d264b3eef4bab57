from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from dashboard.base.refusals import Refusal, as_refusal
from scheduler_core.model.errors import InvalidInput


class RefusalMiddleware(MiddlewareMixin):
    """Shows a refusal that a view did not place beside its cause as a page of its own."""

    # As the innermost middleware, this keeps all the others synchronous too. Otherwise each of their hooks would cross
    # between the event loop and a thread, some twenty times a request.
    async_capable = False

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Refusal | InvalidInput):
            return None
        refusal = as_refusal(error)
        return render(request, "refusal.html", {"refusal": refusal}, status=refusal.status)
