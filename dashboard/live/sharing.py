"""Draws a fragment once for all who would see the same.

It is first drawn for a stand-in, which tells only a user's role, their projects, and whether they are a given person,
and notes each answer. That drawing is right for everyone who gives the same answers. A fragment that wants to know
anything else is drawn for each user apart. So no fragment declares whom it may be shown to, and none can be wrong.
"""

import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from django.http import Http404
from django.template.loader import render_to_string
from django.utils.html import escape

from dashboard.base.refusals import Refusal
from dashboard.live.registry import FRAGMENTS, digest
from dashboard.live.viewers import Viewer
from dashboard.logs import failed_server
from scheduler_core.model.errors import InvalidInput

ROLE_FACTS = ("role", "is_admin", "may_launch", "is_authenticated")  # all follow from the role alone
IDENTITIES = ("pk", "username")
# Drawn in place of a page's own token, and replaced before anything is sent.
_TOKEN = secrets.token_hex(32)
_PAGE_ID = digest(_TOKEN)

logger = logging.getLogger(__name__)


class _Personal(BaseException):
    """Not an Exception, which templates would swallow."""


class _Opaque:
    def _refuse(self, *args: object) -> NoReturn:
        raise _Personal

    __getattr__ = __eq__ = __hash__ = __repr__ = __str__ = __format__ = __reduce_ex__ = _refuse


@dataclass
class _Answers:
    facts: dict[str, object] = field(default_factory=dict)
    # For a pk or a name: the values that it was compared with, and the one that it equalled.
    compared: dict[str, set[object]] = field(default_factory=lambda: {name: set() for name in IDENTITIES})
    equalled: dict[str, object] = field(default_factory=dict)

    def hold_for(self, viewer: Viewer) -> bool:
        for name, others in self.compared.items():
            own = getattr(viewer, name)
            if (own if own in others else None) != self.equalled.get(name):
                return False
        return all(getattr(viewer, name) == value for name, value in self.facts.items())


class _Identity(_Opaque):
    def __init__(self, name: str, value: object, answers: _Answers) -> None:
        self._name, self._value, self._answers = name, value, answers

    def __eq__(self, other: object) -> bool:  # type: ignore[override]
        if not isinstance(other, int | str | None):
            raise _Personal
        self._answers.compared[self._name].add(other)
        if other == self._value:
            self._answers.equalled[self._name] = other
        return other == self._value

    __hash__ = _Opaque._refuse


class _StandIn(_Opaque):
    def __init__(self, viewer: Viewer, answers: _Answers) -> None:
        self._viewer, self._answers = viewer, answers

    def __getattr__(self, name: str) -> Any:  # type: ignore[override]
        user = self._viewer.user
        if name in IDENTITIES:
            return _Identity(name, getattr(user, name), self._answers)
        if name in ROLE_FACTS:
            self._answers.facts["role"] = self._viewer.role
            return getattr(user, name)
        if name == "projects":
            self._answers.facts["project_ids"] = self._viewer.project_ids
            return user.projects.model.objects.filter(pk__in=self._viewer.project_ids)
        raise _Personal


@dataclass(frozen=True)
class Drawing:
    html: str
    drawn_for: Viewer
    answers: _Answers | None  # None if it wanted to know more than a stand-in tells

    @property
    def is_personal(self) -> bool:
        return self.answers is None

    def holds_for(self, viewer: Viewer) -> bool:
        return self.answers.hold_for(viewer) if self.answers else viewer == self.drawn_for


def draw(name: str, query: str, viewer: Viewer, *, tries_sharing: bool = True) -> Drawing:
    if tries_sharing:
        answers = _Answers()
        with suppress(_Personal, Exception):
            return Drawing(FRAGMENTS[name].render(_StandIn(viewer, answers), query, _TOKEN), viewer, answers)
    return Drawing(_draw_personally(name, query, viewer.user), viewer, None)


def _draw_personally(name: str, query: str, user: Any) -> str:
    try:
        return FRAGMENTS[name].render(user, query, _TOKEN)
    except (Refusal, InvalidInput, Http404) as error:
        problem = str(error)
    except Exception as error:
        if failed_server(error):
            raise
        logger.exception("The fragment %s could not be drawn", name)
        problem = "This part of the page could not be updated. Reload to try again."
    return render_to_string("live/problem.html", {"problem": problem})


def has_token(html: str) -> bool:
    return _TOKEN in html or _PAGE_ID in html


def for_page(html: str, token: str) -> str:
    """As if it had been drawn with that page's token."""
    return html.replace(_PAGE_ID, digest(token)).replace(_TOKEN, escape(token))
