"""How tests call the site without a server."""

import json as jsonlib
from functools import cached_property

from django.conf import settings
from django.core.handlers.base import BaseHandler
from django.test import Client, override_settings
from django.test.client import ClientHandler

STATIC_FILES = "dashboard.base.static_files.StaticFilesMiddleware"


class ApiClient:
    """Calls /api/v1 with a token. `json` is encoded; `content` is sent as it is."""

    def __init__(self, token):
        self.client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})

    def request(self, method, path, json=None, params=None, content=""):
        body = content if json is None else jsonlib.dumps(json, default=str)
        return self.client.generic(method, f"/api/v1{path}", body, "application/json", query_params=params)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def patch(self, path, **options):
        return self.request("PATCH", path, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)


class QuickHandler(ClientHandler):
    """Only a request for a static file passes their middleware, which hands any other on untouched.

    It lists every file for each new client, and being asynchronous it costs each request a thread and an event loop.
    """

    def load_middleware(self, is_async=False):
        others = list(settings.MIDDLEWARE)
        others.remove(STATIC_FILES)
        with override_settings(MIDDLEWARE=others):
            super().load_middleware(is_async)

    def get_response(self, request):
        is_static = request.path.startswith(settings.STATIC_URL)
        return (self._with_static_files if is_static else super()).get_response(request)

    @cached_property
    def _with_static_files(self):
        handler = BaseHandler()
        handler.load_middleware()
        return handler
