"""Columns of repeated values, held as small numbers, so that a question is asked once of each distinct value."""

import re
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler_core.model.text import folded
from scheduler_core.placement.fleet.units import Floats, Ints, Mask

T = TypeVar("T", bound=Hashable)

_KEPT_TABLES = 32
_MOST_NEW_TEXTS = 300
_FEW_HITS = 100  # one in so many bytes: it is then quicker to look at each hit than at every byte
_BETWEEN_TEXTS = b"\xff"  # never part of UTF-8
_DIGITS = np.array([bytes([byte]).isdigit() for byte in range(256)])
_LETTERS = np.array([bytes([byte]).isalpha() or 0x80 <= byte < 0xFF for byte in range(256)])


def natural_key(text: str) -> str:
    """Sorts n2 before n10, ignoring case."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text.casefold())


def _searchable(text: object) -> bytes:
    return folded(str(text or "")).encode(errors="replace")


def _starts(run: NDArray[np.uint8], needle: bytes, *, whole: bool) -> Ints:
    """Where the needle starts in a run of texts, each of which ends in _BETWEEN_TEXTS."""
    if not needle or (size := len(run) - len(needle)) <= 0:
        return np.zeros(0, np.intp)
    hits, unread = run[:size] == needle[0], list(range(1, len(needle)))
    while unread and np.count_nonzero(hits) > size // _FEW_HITS:
        at = unread.pop()  # from the end, since names and addresses mostly start alike
        hits &= run[at : at + size] == needle[at]
    starts = np.flatnonzero(hits)
    while unread and len(starts):
        at = unread.pop()
        starts = starts[run[starts + at] == needle[at]]
    if not whole:
        return starts
    # A digit may stand beside a letter, as in cn01 or node4090. But a letter after a number is part of it, as in A10G.
    before = _DIGITS if needle[:1].isdigit() else _LETTERS
    after = _DIGITS | _LETTERS if needle[-1:].isdigit() else _LETTERS
    stands_alone: Mask = ~before[run[starts - 1]] & ~after[run[starts + len(needle)]]
    return starts[stands_alone]


class _Run(NamedTuple):
    """Texts as one run of bytes, which is searched far faster than each by itself."""

    joined: NDArray[np.uint8]
    ends: Ints


def _run_of(texts: Iterable[object]) -> _Run:
    run = np.frombuffer(b"".join(_searchable(text) + _BETWEEN_TEXTS for text in texts), np.uint8)
    return _Run(run, np.flatnonzero(run == _BETWEEN_TEXTS[0]))


_NO_TEXTS = _run_of([])


class Pool(Generic[T]):
    """Distinct values, numbered in order of arrival. What is derived from them is kept, and extended for new ones."""

    def __init__(self, values: Iterable[T] = ()) -> None:
        self.values = list(values)
        self._codes = {value: code for code, value in enumerate(self.values)}
        self._tables: dict[Hashable, NDArray[Any]] = {}
        self._ranks: Floats = np.zeros(0)
        self._older = self._newest = _NO_TEXTS  # apart, so that a new value does not join all the texts again

    def code(self, value: T) -> int:
        code = self._codes.setdefault(value, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        return code

    def table(self, key: Hashable, derive: Callable[[T], Any], dtype: type = bool) -> NDArray[Any]:
        """`derive` of every value. `key` must tell this function from every other."""
        table = self._tables.pop(key, None)
        if table is None or len(table) < len(self.values):
            new: NDArray[Any] = np.fromiter(map(derive, self.values[0 if table is None else len(table) :]), dtype)
            table = new if table is None else np.concatenate([table, new])
        if len(self._tables) >= _KEPT_TABLES:
            del self._tables[next(iter(self._tables))]
        self._tables[key] = table
        return table

    def among(self, values: Iterable[T]) -> Mask:
        table = np.zeros(len(self.values), bool)
        table[[self._codes[value] for value in values if value in self._codes]] = True
        return table

    def ranks(self) -> Floats:
        """Each text's place in natural order; NaN for a missing one."""
        if len(self._ranks) < len(self.values):
            keys = self.table(natural_key, lambda text: f"{natural_key(str(text))}\0{text}", object)
            self._ranks = np.empty(len(keys))
            self._ranks[np.argsort(keys, kind="stable")] = np.arange(len(keys))
            self._ranks[~self.table(bool, bool)] = np.nan
        return self._ranks

    def containing(self, word: str, *, whole: bool = False) -> Mask:
        """Which texts contain the word, ignoring case and accents. A `whole` one is not part of a longer word."""
        if len(self.values) - len(self._older.ends) > _MOST_NEW_TEXTS:
            self._older, self._newest = _run_of(self.values), _NO_TEXTS
        if (older := len(self._older.ends)) + len(self._newest.ends) < len(self.values):
            self._newest = _run_of(self.values[older:])
        needle, found = _searchable(word), np.zeros(len(self.values), bool)
        for first, (run, ends) in ((0, self._older), (older, self._newest)):
            found[first + np.searchsorted(ends, _starts(run, needle, whole=whole))] = True
        return found


class Categorical:
    """One value for each row of the fleet. Code 0 is None, for a node that lacks the value."""

    def __init__(self, capacity: int = 0) -> None:
        self.pool: Pool[Any] = Pool([None])
        self.codes: Ints = np.zeros(capacity, np.intp)
        self._live = 0

    def write(self, rows: Ints, values: Iterable[Hashable]) -> None:
        self.codes[rows] = list(map(self.pool.code, values))

    def in_use(self, size: int) -> Ints:
        """The codes, other than None's, that some row has."""
        return np.flatnonzero(np.bincount(self.codes[:size], minlength=1)[1:]) + 1

    def sweep(self, size: int) -> None:
        """Forget values that no row has any more, once they may outnumber the rest."""
        if len(self.pool.values) <= 2 * min(self._live, size) + 128:
            return
        kept = self.in_use(size)
        self._live = len(kept)
        if len(kept) + 1 < len(self.pool.values):
            renumbered = np.zeros(len(self.pool.values), np.intp)
            renumbered[kept] = np.arange(1, len(kept) + 1)
            self.codes[:size] = renumbered[self.codes[:size]]
            self.pool = Pool([None, *(self.pool.values[code] for code in kept.tolist())])
