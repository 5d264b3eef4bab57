"""Parts of pages that stay current. Apps register them in their `fragments` modules.

    @fragment("machine-log", "machines/detail.html#log", topics=["machine:{id}"])
    def log(user: User, params: QueryDict) -> dict[str, Any]: ...

`{% live "machine-log" id=machine.pk %}` (or `{% live "node-table" request.GET %}`) draws it in a page, and the socket
draws it again with the same function whenever one of its topics is published. The browser chooses `params`, so the
function checks them and the user's rights as a view would. Its template has no `request`; it has `user`, `csrf_token`,
and `page_id`, which stays the same for as long as the page is open.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.http import QueryDict
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

ContextMaker = TypeVar("ContextMaker", bound=Callable[[Any, QueryDict], dict[str, Any]])


def digest(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=12).hexdigest()


@dataclass(frozen=True)
class Fragment:
    template: str
    topics: Sequence[str]
    context: Callable[[Any, QueryDict], dict[str, Any]]

    def topics_for(self, query: str) -> set[str]:
        params = defaultdict(str, QueryDict(query).dict())
        return {topic.format_map(params) for topic in self.topics}

    def render(self, user: Any, query: str, csrf_token: str) -> SafeString:
        # Django masks the token afresh for every page, which makes it that page's identity too.
        shared = {"user": user, "csrf_token": csrf_token, "page_id": digest(csrf_token)}
        return render_to_string(self.template, shared | self.context(user, QueryDict(query)))


FRAGMENTS: dict[str, Fragment] = {}


def fragment(name: str, template: str, topics: Sequence[str]) -> Callable[[ContextMaker], ContextMaker]:
    def decorate(context: ContextMaker) -> ContextMaker:
        FRAGMENTS[name] = Fragment(template, topics, context)
        return context

    return decorate
