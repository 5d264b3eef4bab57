"""What the composer holds, as text, and how it travels: in an address, in a posted form and in a saved query.

The form shows a template's values with the user's on top. An address holds only the user's.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from django.http import QueryDict
from django.urls import reverse
from django.utils.http import urlencode

from dashboard.accounts.models import User
from dashboard.catalog.request_form import CONTROLS, FIELD_NAMES, SECRET_FIELDS, RequestForm
from dashboard.catalog.resolving import find_template
from dashboard.catalog.typed_text import read_ids
from dashboard.composer.kept_scripts import PARAMETER
from scheduler_core.model.errors import InvalidInput

Texts = dict[str, list[str]]  # by field name; an empty field is left out

SCRIPT, COMMAND, ENV, KEY = "startup_script", "command", "env", "ssh_private"
KEPT_FIELDS = (SCRIPT, COMMAND)  # in the session
UNSENT_FIELDS = {KEY: "private key", ENV: "variables"}  # never sent back to the page. With their labels
_IS_JOB = "job"
GPUS = "gpus"
FAIR_FIELDS = frozenset({GPUS, "cpus", "memory_gib"})
# Each narrows which cards will do, and none holds a card.
_CARD_FIELDS = ("gpu_models", "gpu_memory_gib", "gpu_vendor_name", "gpu_device_name", "gpu_vendor_id", "gpu_device_id")
LIMIT, START, UNTIL = "max_run_duration", "starts_at", "until"
_ZONES = {START: f"{START}_zone", UNTIL: f"{UNTIL}_zone"}
PAGE_FIELDS = ("count", "project", "node", "why", *_ZONES, *_ZONES.values())  # on the page, but no part of the request
OF_ONE_LAUNCH = {"count": "Machines", "node": "Node", "project": "Project", START: "Book from"}  # with their labels
_NAMES = (*CONTROLS, *PAGE_FIELDS)


def texts_of(values: Mapping[str, Any]) -> Texts:
    texts = {}
    for name in _NAMES:
        held = values.getlist(name) if isinstance(values, QueryDict) else values.get(name, [])
        # A browser sends every line break as CRLF, which is no change by the user.
        if filled := [
            text.replace("\r\n", "\n") for text in ([held] if isinstance(held, str) else held) if text.strip()
        ]:
            texts[name] = filled
    return _without(texts, [zone for name, zone in _ZONES.items() if name not in texts])


def _without(texts: Texts, names: Iterable[str]) -> Texts:
    unwanted = set(names)
    return {name: text for name, text in texts.items() if name not in unwanted}


@dataclass(frozen=True)
class Base:
    """A template as one user may see it."""

    name: str = ""
    texts: Texts = field(default_factory=dict)
    locked: frozenset[str] = frozenset()
    hides_script: bool = False
    env_names: tuple[str, ...] = ()

    @classmethod
    def named(cls, name: str, user: User) -> Self:
        """For a template that is missing or unusable, the form's own checks give the message."""
        if not (name := name.strip()) or not (template := find_template(name)):
            return cls(name)
        try:
            resolved = template.resolved()
        except InvalidInput:
            return cls(template.name)
        texts = _without(texts_of(RequestForm.initial_from(resolved.document())), ["template"])
        hides_script = SCRIPT in texts and not user.is_admin
        locked = frozenset(FIELD_NAMES[path] for path in resolved.locked)
        locked |= {UNTIL} if LIMIT in locked else set()
        texts = _without(texts, [SCRIPT] if hides_script else [])
        return cls(template.name, texts, locked, hides_script, tuple(resolved.env))


@dataclass(frozen=True)
class Draft:
    user: User
    base: Base
    given: Texts  # what differs from the template
    cleared: frozenset[str]  # emptied on purpose, so neither the template nor the fair share fills them
    following: frozenset[str]  # left to the fair share
    script_key: str = ""  # under which its script and command are kept, for the address
    displaced: frozenset[str] = frozenset()  # typed, and then locked by the template that was just chosen

    @classmethod
    def of(cls, user: User, given: Texts, cleared: Iterable[str] = (), fair: Iterable[str] = ()) -> Self:
        """`fair` names the fields whose text came from the fair share."""
        base = Base.named(given.get("template", [""])[-1], user)
        given = given | ({"template": [base.name]} if base.name else {})
        emptied = (FAIR_FIELDS | base.texts.keys()).intersection(cleared) - given.keys() - base.locked
        typed = given.keys() - set(fair)
        return cls(user, base, given, emptied, FAIR_FIELDS - typed - emptied - base.texts.keys() - base.locked)

    @classmethod
    def from_address(cls, user: User, params: QueryDict) -> Self:
        """A link cannot bring code or a key, which would run or log in under the name of whoever follows it."""
        given = _without(texts_of(params), SECRET_FIELDS)
        return cls.of(user, given, read_ids(params.get("clear", "")), read_ids(params.get("fair", "")))

    @classmethod
    def from_live_params(cls, user: User, params: QueryDict) -> Self:
        draft = cls.from_address(user, params)
        return draft.with_texts({COMMAND: ["true"]}) if _IS_JOB in params else draft

    @classmethod
    def from_document(cls, user: User, document: Mapping[str, Any]) -> Self:
        initial = RequestForm.initial_from(document)
        draft = cls.of(user, texts_of(initial), read_ids(initial.get("clear", "")))
        # It asks for exactly what it did, so what it left empty beside GPUs stays empty.
        empty = draft.following & draft.fillable
        return replace(draft, cleared=draft.cleared | empty, following=draft.following - empty)

    @classmethod
    def from_saved(cls, user: User, document: Mapping[str, Any], page: Texts | None) -> Self:
        """`page` is the `beside_request` of the draft that was saved."""
        exact = cls.from_document(user, document)
        if page is None:
            return exact
        cleared, fair = (read_ids(",".join(page.get(name, []))) for name in ("clear", "fair"))
        return cls.of(user, exact.given | texts_of(page), (exact.cleared - FAIR_FIELDS).union(cleared), fair)

    @classmethod
    def from_form(cls, user: User, posted: QueryDict) -> Self:
        """`shown_template` filled the form, and `fair_NAME` is what the fair share last put in a field."""
        base, texts = Base.named(posted.get("shown_template", ""), user), texts_of(posted)
        fair = {name for name in FAIR_FIELDS if posted.get(f"fair_{name}") == posted.get(name, "")}
        given = {name: text for name, text in texts.items() if sorted(text) != sorted(base.texts.get(name, []))}
        if (chosen := posted.get("template", "")) != base.name:
            locked = Base.named(chosen, user).locked
            return replace(cls.of(user, _without(given, fair | locked)), displaced=locked.intersection(given) - fair)
        return cls.of(user, given, (base.texts.keys() | FAIR_FIELDS) - texts.keys() - fair, fair)

    @property
    def shown(self) -> Texts:
        return _without(self.base.texts, self.cleared) | self.given

    @property
    def describes_a_card(self) -> bool:
        return not self.shown.keys().isdisjoint(_CARD_FIELDS)

    @property
    def fillable(self) -> frozenset[str]:
        """The fields that the fair share has something to go on for."""
        has_gpus = GPUS in self.shown or "instance_gpu" in self.shown
        return frozenset(name for name in FAIR_FIELDS if (self.describes_a_card if name == GPUS else has_gpus))

    @property
    def secrets(self) -> Texts:
        return {name: self.given[name] for name in SECRET_FIELDS if name in self.given}

    @property
    def fair_texts(self) -> dict[str, str]:
        return {name: self.given.get(name, [""])[-1] for name in sorted(self.following)}

    @property
    def params(self) -> QueryDict:
        cleared = self.cleared & (self.fillable | self.base.texts.keys())
        lists = {"clear": cleared, "fair": self.following & self.given.keys()}
        texts = {name: self.given[name] for name in _NAMES if name in self.given and name not in SECRET_FIELDS}
        texts |= {name: [",".join(sorted(names))] for name, names in lists.items() if names}
        return QueryDict(urlencode(texts, doseq=True))

    @property
    def beside_request(self) -> Texts:
        """What its document cannot hold. That does say which of a template's values were emptied."""
        params = replace(self, cleared=self.cleared & FAIR_FIELDS).params
        return {name: texts for name, texts in params.lists() if name not in CONTROLS}

    @property
    def live_params(self) -> QueryDict:
        """For the parts of the page that only search. They need no command, but must know that there is one."""
        return QueryDict(f"{self.params.urlencode()}&{_IS_JOB}=1") if COMMAND in self.given else self.params

    @property
    def address(self) -> str:
        kept = f"{PARAMETER}={self.script_key}" if self.script_key else ""
        query = "&".join(filter(None, [self.params.urlencode(safe=","), kept]))
        return f"{reverse('composer:compose')}?{query}".removesuffix("?")

    def with_texts(self, texts: Texts) -> Self:
        return replace(self, given=self.given | texts)

    def without(self, names: Iterable[str]) -> Self:
        return replace(self, given=_without(self.given, names))

    def edited(self, edits: QueryDict) -> Self:
        """As if the user had typed these into the form; an empty one empties its field."""
        given = _without(self.given, edits) | texts_of(edits)
        return self.of(self.user, given, self.cleared.union(edits), self.following.difference(edits))

    def edits_for(self, document: Mapping[str, Any]) -> QueryDict:
        """What to type to turn this request into that one."""
        now, wanted = self.shown, self.from_document(self.user, document).shown
        kept = SECRET_FIELDS | ({LIMIT} if UNTIL in now else set())  # that limit only stands for the end time
        names = [name for name in CONTROLS if name not in kept and now.get(name) != wanted.get(name)]
        if GPUS in self.following and GPUS in now:  # or giving up the model would give up the card too
            names.append(GPUS)
        return QueryDict(urlencode({name: wanted.get(name, [""]) for name in names}, doseq=True))
