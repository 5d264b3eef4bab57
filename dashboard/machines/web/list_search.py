"""Finds machines by the words on their rows.

It compares in Python, since neither database ignores accents by itself, and no column holds a size as it is shown.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from uuid import UUID

from django.db.models import Case, Q, TextField, Value, When
from django.db.models.fields.json import KeyTextTransform, KeyTransform
from django.db.models.functions import Cast, Concat

from dashboard.base.refusals import Invalid
from dashboard.base.templatetags.display import hourly
from dashboard.machines.models import BOOKED, Holding, MachineQuerySet
from dashboard.machines.templatetags.machine_tags import held_text
from scheduler_core.lifecycle.states import State
from scheduler_core.model.gpu_names import gpu_name
from scheduler_core.model.text import folded

MOST_CHARACTERS = 200
SHORTEST_ID = 6  # characters. Fewer, such as a100, would also start some machine's id
TEMPLATE = Cast(KeyTextTransform("template", "launch__document"), TextField())

_TEXTS = (
    *("name", "state", "problem", "message", "node_name", "source_name"),
    *("launch__owner__username", "launch__project__name", "launch__machine_id", TEMPLATE),
)
# What a row says without a column that holds those words. Only their starts match: "old" is not in "holds".
_SAID_WHEN = {
    "simulated": Q(simulated=True),
    "booked": BOOKED,
    "in doubt": BOOKED & ~Q(doubt=""),
    "in line": Q(state=State.WAITING) & ~BOOKED,
    "idle": Q(idle_since__isnull=False),
    "needs a decision": ~Q(undecided=""),
    "from a backup": Q(restored="unchecked"),
    "capacity reserved": Q(state=State.WAITING, holding=Holding.RESERVED),
    "holds only its disk": Q(holding=Holding.DISK),
    "no limit": Q(state=State.RUNNING, expires_at=None),
    "in a sweep": Q(launch__job_count__gt=1),
}
_SAID = Concat(*(Case(When(when, then=Value(f" {words}")), default=Value("")) for words, when in _SAID_WHEN.items()))
# As text, so that machines of one size share one wording.
_ASKED_MODELS = KeyTextTransform("gpu_models", KeyTransform("resources", "launch__document"))
_SIZE = (Cast("resources", TextField()), Cast("cards", TextField()), _ASKED_MODELS)
_AMOUNT = re.compile(r"(?<![\w.,])(\d[\d.,]*) ?(x|gb|gib|cpu|gpu)s?(?![\w-])")


def matching(machines: MachineQuerySet, typed: str) -> set[UUID]:
    """Those that have every word."""
    if len(typed) > MOST_CHARACTERS:
        raise Invalid(f"A search has at most {MOST_CHARACTERS} characters.")
    words = set(_with_amounts_joined(folded(typed)).split())
    tests = [(_test_for(word), f" {word}", _as_id(word)) for word in words]
    return {
        machine_id
        for machine_id, attempt_id, text, said in _rows(machines)
        if all(
            is_in(text)
            or word_start in said
            or (start and any(one and one.hex.startswith(start) for one in (machine_id, attempt_id)))
            for is_in, word_start, start in tests
        )
    }


def _rows(machines: MachineQuerySet) -> Iterator[tuple[UUID, UUID | None, str, str]]:
    columns = ("pk", "attempt", "exit_code", "usd_per_hour", "node_id", *_SIZE, *_TEXTS)
    for row in machines.order_by().values_list(_SAID, *columns):
        said, machine_id, attempt_id, exit_code, price, node_id, resources, cards, asked_models, *texts = row
        texts += [exit_code and f"exit code {exit_code}", price and hourly(price)]
        words = folded(" ".join(filter(None, texts)))
        size = _size(resources, cards, asked_models if node_id is None else None)
        yield machine_id, attempt_id, f"{words} {size}", said


@lru_cache(maxsize=4096)
def _size(resources: str, cards: str, asked_models: str | None) -> str:
    shown = folded(held_text(json.loads(resources), json.loads(cards), json.loads(asked_models or "null")))
    return f"{shown} {_with_amounts_joined(shown)}"


def _with_amounts_joined(text: str) -> str:
    """So that "16 CPUs" is one word, and finds no machine with 2 CPUs and 16 GiB."""
    return _AMOUNT.sub(r"\1\2", text.replace("×", "x"))


def _test_for(word: str) -> Callable[[str], object]:
    """An amount or a GPU model must be whole: 6 CPUs are not 16, and an L4 is no L40S."""
    if amount := _AMOUNT.fullmatch(word):
        return re.compile(rf"(?<![\d.,]){re.escape(amount[1])} ?{amount[2]}").search
    if (model := gpu_name(word)).vendor and model.family.casefold() == word:
        return re.compile(rf"{re.escape(word)}(?![a-z\d])").search
    return lambda text: word in text


def _as_id(word: str) -> str:
    return digits if len(digits := word.replace("-", "")) >= SHORTEST_ID else ""
