"""The script and command of a composer page, kept in its user's session so that the page's address can bring them back.

The address holds only a key. In anyone else's session that key finds nothing, so a link never brings code.
"""

import hashlib

from dashboard.accounts.access import UserRequest
from dashboard.composer.sessions import update_session

PARAMETER = "script"
_IN_SESSION = "composer.scripts"
_MOST_KEPT = 10  # pages


def keep_scripts(request: UserRequest, page_id: str, scripts: list[str]) -> str:
    """Returns their key. A page has one, so typing does not push out the scripts of other pages."""
    key = hashlib.sha256((page_id or "\0".join(scripts)).encode(errors="replace")).hexdigest()[:12]

    def with_these_first(kept: list[list[str]] | None) -> list[list[str]]:
        return [[key, *scripts], *(page for page in kept or () if page[0] != key)][:_MOST_KEPT]

    if request.session.get(_IN_SESSION, [])[:1] != [[key, *scripts]]:
        update_session(request, _IN_SESSION, with_these_first)
    return key


def kept_scripts(request: UserRequest, key: str) -> list[str]:
    return next((scripts for known, *scripts in request.session.get(_IN_SESSION, []) if known == key), [])
