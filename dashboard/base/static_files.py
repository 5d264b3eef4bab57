"""Scripts and styles, served from where they are installed, at addresses that change with their content."""

import gzip
import zlib
from collections.abc import Callable
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.middleware.gzip import GZipMiddleware
from django.urls import reverse
from django.views.decorators.http import require_safe
from servestatic.middleware import ServeStaticMiddleware

from dashboard import data_folder

FOR_GOOD = "public, max-age=31536000, immutable"


class VersionedStorage(StaticFilesStorage):
    """Makes `{% static %}` add a checksum, with no collectstatic step."""

    def url(self, name: str | None) -> str:
        return super().url(name) + _version_query(name)


@cache
def _version_query(name: str) -> str:
    found = finders.find(name)
    return f"?v={zlib.crc32(Path(found).read_bytes()):x}" if found and Path(found).is_file() else ""


def static_files_middleware(respond: Callable[[HttpRequest], Any]) -> Callable[[HttpRequest], Any]:
    """Synchronous, unlike ServeStatic's own, for which every other request would cross to the event loop and back."""
    serve = async_to_sync(_StaticFiles(sync_to_async(respond)).__call__)
    return lambda request: (serve if request.path.startswith(settings.STATIC_URL) else respond)(request)


class _StaticFiles(ServeStaticMiddleware):  # type: ignore[misc]
    """Lets browsers keep a file asked for by checksum. They check any other, such as a script's import, each time."""

    @staticmethod
    async def aserve(static_file: Any, request: HttpRequest) -> HttpResponseBase:
        response: StreamingHttpResponse = await ServeStaticMiddleware.aserve(static_file, request)
        response["Cache-Control"] = FOR_GOOD if "v" in request.GET else "no-cache"
        if "v" in request.GET and request.method == "GET" and response.status_code == 200:
            # Whole, so that it is compressed. That weakens its ETag, which a file that is kept for good never needs.
            return HttpResponse(b"".join([chunk async for chunk in response]), headers=response.headers)
        return response


class CompressTextMiddleware(GZipMiddleware):
    """No streams: Django compresses an asynchronous stream as many gzip members, of which browsers read the first."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        is_text = not response.streaming and response.get("Content-Type", "").startswith(
            ("text/html", "text/css", "text/javascript")
        )
        return super().process_response(request, response) if is_text else response


@cache
def _plotly_version() -> str:
    return distribution("plotly").version


def plotly_url() -> str:
    return reverse("plotly", args=[_plotly_version()])


@login_not_required
@require_safe
def plotly_script(request: HttpRequest, version: str) -> HttpResponse:
    if version != _plotly_version():
        raise Http404
    script = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    headers = {"Content-Type": "text/javascript; charset=utf-8", "Cache-Control": FOR_GOOD, "Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(script.read_bytes(), headers=headers)
    return HttpResponse(_compressed(script, version), headers=headers | {"Content-Encoding": "gzip"})


def _compressed(script: Path, version: str) -> bytes:
    path: Path = settings.DATA_DIR / f"plotly-{version}.js.gz"
    with data_folder.set_up_lock(settings.DATA_DIR):
        if not path.exists():
            for outdated in settings.DATA_DIR.glob("plotly-*"):
                outdated.unlink()
            draft = path.with_suffix(".new")
            draft.write_bytes(gzip.compress(script.read_bytes(), compresslevel=6))
            draft.rename(path)
        return path.read_bytes()
