"""Reads a search as people type it, such as `2x a100 or h100 in BE`. The same words mean the same in any fleet."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from ipaddress import ip_network

from scheduler_core.model.countries import known_country
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.gpu_names import can_have, gpu_name
from scheduler_core.model.numbers import SIZE_UNITS, BadNumber, read_number
from scheduler_core.model.text import folded, plain_text
from scheduler_core.reports.search_terms import Address, Clause, Country, Gpus, Room, Term, Text

MOST_WORDS, MOST_LETTERS = 20, 200
TOO_LONG = f"A search may have at most {MOST_WORDS} words and {MOST_LETTERS} characters."
_LONGEST_PHRASE = 8  # in words

# A phrase in quotes, a bar, a comma that is not inside a number, or a word.
_TOKEN = re.compile(r'"[^"]*"?|\||[,;]|(?:[^\s"|,;()]|(?<=\d),(?=\d{1,3}(?!\d)))+')
_QUOTES = str.maketrans("“”„«»", '"""""')
_FILLERS = {"and", "AND", "&", "&&", "+", "with", "in", "on", "of"}  # IN is India

_LEAST = r"(?:(?:>=?|≥|at least|min) ?)"
_COUNT = r"(?:[1-9]\d?|0?\.\d{0,2}[1-9])"
_SIZE = r"\d[\d.,]{0,8}\+? ?(?:[gt]i?b?|mi?b)"
_CARDS = r"(?:gpu|card)s?"
_FREE = r"(?:free|available)"
# The count comes first (2x, 2 ×, 2 free), last (x2, :2) or not at all.
_COUNTED = (
    re.compile(
        rf"{_LEAST}?(?P<count>{_COUNT})\+?(?: ?[x*]-? ?| |(?={_CARDS}))(?:{_FREE} )?(?P<cards>.*?)(?: {_FREE})?"
    ),
    re.compile(rf"(?:--gres=|--gpus=)?(?:gpu:)?(?P<cards>.*?) ?[x*:] ?(?P<count>{_COUNT})(?: {_FREE})?"),
    re.compile(rf"{_FREE} (?P<cards>.+)(?P<count>)"),
    re.compile(rf"(?P<cards>.+) {_FREE}(?P<count>)"),
)
_MODEL = re.compile(
    r"(?:(?:nvidia|geforce|tesla|quadro|amd|radeon|instinct|intel)[ _-])*"
    r"(?P<model>.+?)(?:[ _-](?P<size>\d{1,3}) ?g(?:i?b)?|(?<=00)[ _-](?P<bare_size>16|32|40|80|94|141))?"
)
_SIZED = re.compile(
    rf"(?:(?P<before>[a-z ]+?) ?[:=]? ?)??{_LEAST}?(?P<size>{_SIZE})\+?(?: ?(?:of )?(?P<after>[a-z ]+))?"
)
_SIZE_OF = {
    **dict.fromkeys(["vram", "gpu", "gpus", "gpu memory", "gpu ram", "gpu mem"], "gpu"),
    **dict.fromkeys(["ram", "memory", "mem"], "memory"),
    **dict.fromkeys(["disk", "storage"], "disk"),
}
_CPUS = re.compile(rf"{_LEAST}?([1-9]\d{{0,3}})\+?[ -]?(?:{_FREE} )?(?:v?cpus?|(?:cpu )?cores?)(?: {_FREE})?")
_LARGEST_CARD_GIB, _SIZES_OF_NODES_GIB = 288, (64, 128, 256)  # few cards have these, and most servers do
_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


@lru_cache(maxsize=256)
def read_search(q: str) -> tuple[Clause, ...]:
    """Raises InvalidInput if it is too long. Whatever is not understood is text to look for."""
    tokens = _tokens(plain_text(q))
    groups: list[list[Term]] = []
    joint = ""
    for item in _terms_and_joints(tokens):
        if isinstance(item, str):
            joint = "or" if "or" in (joint, item) else item
            continue
        if groups and (joint == "or" or (joint == "," and _are_alike(groups[-1][-1], item))):
            groups[-1].append(item)
        else:
            groups.append([item])
        joint = ""
    counted = [group for group in groups if any(isinstance(it, Gpus) and it.count for it in group)]
    clauses = (Clause(tuple(dict.fromkeys(group))) for group in groups)
    return tuple(dict.fromkeys(part for it in clauses for part in _taken_apart(it, has_the_count=len(counted) == 1)))


def _tokens(q: str) -> list[str]:
    if len(q) > MOST_LETTERS or len(re.findall(r"[^\s|,;]+", q)) > MOST_WORDS:
        raise InvalidInput(f"q: {TOO_LONG}", "q")
    return [part for token in _TOKEN.findall(q.translate(_QUOTES)) for part in _parted_at_slashes(token)]


def _parted_at_slashes(token: str) -> list[str]:
    """`a100/h100` is a choice, and `10.0.0.0/8` or `nvidia.com/gpu` is not."""
    terms = [_term(part) for part in token.split("/")] if 0 < token.count("/") < MOST_WORDS else []
    is_choice = terms and all(it and terms[0] and _are_alike(terms[0], it) for it in terms)
    return token.replace("/", " | ").split() if is_choice else [token]


def _are_alike(one: Term, other: Term) -> bool:
    """Whether a list of the two is a choice between them."""
    if isinstance(one, Gpus) and isinstance(other, Gpus):
        return bool(one.family and other.family)
    return isinstance(one, Country | Address) and type(one) is type(other)


def _terms_and_joints(tokens: Sequence[str]) -> Iterator[Term | str]:
    at = 0
    while at < len(tokens):
        token, length = tokens[at], 1
        if token in ("|", ",", ";") or (token.lower() == "or" and at > 0):
            yield "," if token in ",;" else "or"
        elif token not in _FILLERS or len(tokens) == 1:
            term, length = _longest_term(tokens[at:])
            if term:
                yield term
        at += length


def _longest_term(tokens: Sequence[str]) -> tuple[Term | None, int]:
    """What the first few of the tokens say, and how many they are."""
    for length in range(min(len(tokens), _LONGEST_PHRASE), 0, -1):
        term = _term(" ".join(tokens[:length]))
        if term and not (isinstance(term, Gpus) and term.size_gib and _runs_into_room(tokens, length)):
            return term, length
    inside = tokens[0].strip('"').strip()
    return Text(f'"{inside}"' if '"' in tokens[0] else inside, folded(inside)) if folded(inside) else None, 1


def _runs_into_room(tokens: Sequence[str], length: int) -> bool:
    """Whether the first tokens end in a number that is not the card's, as in `h100 32 cpus` or `h100 64 GB RAM`."""
    spans = ((length - 1, length + 1), (length - 1, length + 2), (max(length - 2, 0), length + 1))
    phrases = (" ".join(tokens[start:end]) for start, end in spans if end <= len(tokens))
    return any(isinstance(_term(phrase), Room) for phrase in phrases)


def _term(typed: str) -> Term | None:
    if '"' in typed:
        return None
    words = folded(typed).replace("×", "x").replace("✕", "x")
    readers: tuple[Callable[[], Term | None], ...] = (
        lambda: _address(typed),
        lambda: _cards(words) or _counted_cards(words),
        lambda: _room(typed, words),
        lambda: Country(typed, name) if (name := known_country(words)) else None,
    )
    return next(filter(None, (read() for read in readers)), None)


def _address(typed: str) -> Address | None:
    if typed.endswith("::") or not re.search(r"[.:]", typed):  # that is the start of one, on the way to the rest
        return None
    bare = (found[1] or found[2]) if (found := _WITH_PORT.fullmatch(typed)) else typed
    try:
        return Address(typed, ip_network(bare, strict=False))
    except ValueError:
        return None


def _counted_cards(words: str) -> Gpus | None:
    for pattern in _COUNTED:
        if found := pattern.fullmatch(words):
            cards = Gpus() if re.fullmatch(f"(?:{_CARDS})?", found["cards"]) else _cards(found["cards"])
            if cards and not words.startswith(":"):
                return replace(cards, count=float(found["count"] or 1))
    return None


def _cards(words: str) -> Gpus | None:
    """A model, a size, or a model of one size."""
    part, size_gib = _size(words)
    if part:
        return Gpus(size_gib=size_gib) if part == "gpu" else None
    if not (found := _MODEL.fullmatch(re.sub(rf"(?: vram| {_CARDS})$", "", words))):
        return None
    family = _family(found["model"]) or _family(re.sub(r"'?s$", "", found["model"]))  # H100s, but L40S is its own
    size_gib = float(found["size"] or found["bare_size"] or 0)
    return Gpus(family, size_gib) if family and can_have(family, size_gib or 1) else None


def _family(words: str) -> str:
    """Only if the words say nothing else: `a100-03` is a node's name."""
    name, squeezed = gpu_name(words), re.sub(r"[ _-]", "", words)
    is_numbered = re.search(r"\d|^titan", squeezed)
    return name.family if name.vendor and is_numbered and squeezed in name.family.lower().replace(" ", "") else ""


def _size(words: str) -> tuple[str, float]:
    """What it is the size of, or nothing if it is no size; and the size."""
    if not (found := _SIZED.fullmatch(words)):
        return "", 0
    named = [it.removeprefix("free ").removesuffix(" free") for it in found.group("before", "after") if it]
    try:
        size_gib = read_number(found["size"].replace("+", ""), SIZE_UNITS)
    except BadNumber:
        return "", 0
    if len(named) > 1 or not size_gib:
        return "", 0
    is_a_cards = size_gib <= _LARGEST_CARD_GIB and size_gib not in _SIZES_OF_NODES_GIB
    return _SIZE_OF.get(named[0], "") if named else "gpu" if is_a_cards else "memory", size_gib


def _room(typed: str, words: str) -> Room | None:
    if found := _CPUS.fullmatch(words):
        return Room(typed, "cpus", float(found[1]))
    part, size_gib = _size(words)
    return Room(typed, "disk" if part == "disk" else "memory", size_gib) if part in ("memory", "disk") else None


def _taken_apart(clause: Clause, *, has_the_count: bool) -> Iterator[Clause]:
    """A count or a size at the end of a choice of models holds for all of them, as in `2x a100 or h100 80gb`."""
    if not (gpus := clause.gpus):
        yield clause
        return
    counts = {it.count for it in gpus}
    if has_the_count and len(counts - {0}) == 1 and (gpus[0].count or gpus[-1].count):
        yield Clause((Gpus(count=max(counts)),))
        gpus = [replace(it, count=0) for it in gpus]
    *others, last = gpus
    takes_the_size = [it.family and not it.size_gib and can_have(it.family, last.size_gib) for it in others]
    if others and last.family and last.size_gib and all(takes_the_size):
        yield Clause((*others, replace(last, size_gib=0)))
        yield Clause((Gpus(size_gib=last.size_gib),))
    elif Gpus() not in gpus:
        yield Clause(tuple(gpus))
