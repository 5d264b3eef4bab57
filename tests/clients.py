"""How tests call the site without a server."""

import json as jsonlib
from functools import cached_property
from html.parser import HTMLParser

from django.conf import settings
from django.core.handlers.base import BaseHandler
from django.test import Client, override_settings
from django.test.client import ClientHandler

STATIC_FILES = "dashboard.base.static_files.static_files_middleware"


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

    def put(self, path, **options):
        return self.request("PUT", path, **options)

    def patch(self, path, **options):
        return self.request("PATCH", path, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)


class Filled(HTMLParser):
    """What a browser sends for a page's form. A name that is sent more than once has a list."""

    def __init__(self, page):
        super().__init__()
        self.data, self.open = {}, None
        self.feed(page.text)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.open = attrs["name"] if tag == "textarea" else None
        if tag == "select":
            self.select = attrs["name"]
        elif tag == "option" and "selected" in attrs:
            self.data[self.select] = attrs["value"]
        elif tag == "input" and "name" in attrs:
            self._take_input(attrs)

    def _take_input(self, attrs):
        name = attrs["name"]
        if attrs.get("type") not in ("checkbox", "radio"):
            self.data[name] = attrs.get("value", "")
        elif "checked" in attrs:
            earlier, value = self.data.get(name), attrs.get("value", "on")
            if isinstance(earlier, str):
                earlier = [earlier]
            self.data[name] = [*earlier, value] if earlier else value

    def handle_data(self, data):
        if self.open:
            self.data[self.open], self.open = data.removeprefix("\n").replace("\n", "\r\n"), None


class QuickHandler(ClientHandler):
    """Only a request for a static file passes their middleware, which hands any other on untouched.

    It lists every file for each new client.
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
