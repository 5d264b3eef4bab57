"""Walks the URL table, so that a new route cannot be left open by accident."""

import re

from django.urls import URLResolver, get_resolver

OPEN_TO_ALL = ("/healthz", "/accounts/login/", "/accounts/logout/", "/accounts/link/", "/static/")
SAMPLES = {"uuid": "0b0e9d0c-5d0a-4a43-9a57-3c1f6f1f0a01"}


def paths(patterns, prefix="/"):
    for entry in patterns:
        path = prefix + re.sub(r"<(?:(\w+):)?\w+>", lambda match: SAMPLES.get(match[1], "1"), str(entry.pattern))
        if isinstance(entry, URLResolver):
            yield from paths(entry.url_patterns, path)
        elif "(" not in path:  # the admin's catch-alls
            yield path


def test_a_stranger_is_sent_to_sign_in_or_refused_everywhere(client, db):
    guarded = [path for path in paths(get_resolver().url_patterns) if not path.startswith(OPEN_TO_ALL)]
    assert len(guarded) > 80
    answered = []
    for path in guarded:
        for method in ("GET", "POST", "PATCH", "DELETE"):
            reply = client.generic(method, path)
            refused = reply.status_code in ((401, 404, 405) if path.startswith("/api/") else (401,))
            if not refused and "/login/" not in reply.get("Location", ""):
                answered.append((method, path, reply.status_code))
    assert answered == []
