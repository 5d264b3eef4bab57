"""The Nodes page's address as a form. A bad value gets a message and is left out; the rest still applies."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django import forms
from django.core.exceptions import ValidationError
from django.forms.boundfield import BoundField
from django.http import QueryDict
from django.utils.http import urlencode

from dashboard.base.templatetags.display import number
from dashboard.base.typed_numbers import NumberField
from scheduler_core.model.countries import country_name
from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.numbers import units_of
from scheduler_core.model.text import plain_text
from scheduler_core.reports.node_filter import NodeFilter
from scheduler_core.reports.search_words import TOO_LONG, read_search

MOST_TICKS = 100
WITH_UNKNOWN = "with_unknown"
DEFAULT_SORT = "-free_gpus"


class Facet(NamedTuple):
    title: str
    filter_field: str  # of NodeFilter


class Range(NamedTuple):
    title: str
    unit: str
    compose_field: str  # which takes the lower bound
    comes_first: bool = False  # above the facets, which may fill several screens


class Sort(NamedTuple):
    title: str
    largest_first: bool = False


FACETS = {
    "availability": Facet("Availability", "availability"),
    "gpu": Facet("GPU model", "gpu_models"),
    "source": Facet("Source", "sources"),
    "region": Facet("Region", "regions"),
    "country": Facet("Country", "countries"),
}
AVAILABILITY_WORDS = {
    "free_gpu": "Has a free GPU",
    "busy": "Fully held",
    "blocked": "Blocked",
    "offline": "Offline",
    "unknown": "Holders unknown",
}
RANGES = {
    "free_gpus": Range("Free GPUs", "", "gpus", comes_first=True),
    "gpu_memory_gib": Range("GPU memory", "GiB", "gpu_memory_gib", comes_first=True),
    "free_cpus": Range("Free CPUs", "", "cpus"),
    "free_memory_gib": Range("Free memory", "GiB", "memory_gib"),
    "free_disk_gib": Range("Free disk", "GiB", "disk_gib"),
    "usd_per_hour": Range("Price", "$/h", ""),
}
SORTS = {
    "name": Sort("Name"),
    "gpu": Sort("GPU model"),
    "source": Sort("Source"),
    "place": Sort("Place"),
    "age": Sort("Age"),
    **{name: Sort(it.title, largest_first=name != "usd_per_hour") for name, it in RANGES.items()},
}
SORT_CHOICES = [
    (sign + name, f"{it.title} {arrow}") for name, it in SORTS.items() for sign, arrow in (("", "↑"), ("-", "↓"))
]


def value_label(facet: str, value: str) -> str:
    return AVAILABILITY_WORDS[value] if facet == "availability" else value


class Ticked(forms.Field):
    """Any values: one that no node has matches nothing, and stays listed so that it can be unticked."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        values = list(dict.fromkeys(filter(None, map(plain_text, value or ()))))
        if len(values) > MOST_TICKS:
            raise ValidationError(f"Tick at most {MOST_TICKS} of these.")
        return values


class Bound(NumberField):
    def validate(self, value: float | None) -> None:
        if value and value < 0:
            raise ValidationError("Enter 0 or more.")


class Word(forms.ChoiceField):
    def to_python(self, value: Any) -> str:
        return str(value or "").strip().lower()

    def validate(self, value: str) -> None:
        if value and not self.valid_value(value):
            known = ", ".join(name for name, _ in self.widget.choices if not name.startswith("-"))
            raise ValidationError(f"“{value[:40]}” is not a {self.label}. Choose one of {known}.")


_FIELDS: dict[str, forms.Field] = {
    "q": forms.CharField(required=False),
    **{name: Ticked(required=False) for name in FACETS},
    **{f"{end}_{name}": Bound(required=False, units=units_of(name)) for name in RANGES for end in ("min", "max")},
    WITH_UNKNOWN: forms.BooleanField(required=False),
    "sort": Word(required=False, label="sort order", choices=SORT_CHOICES),
    "view": Word(required=False, label="view", choices=[("table", ""), ("charts", "")]),
    "period": Word(required=False, label="period", choices=[("day", ""), ("week", ""), ("month", "")]),
    "page": forms.IntegerField(
        required=False,
        min_value=1,
        max_value=10**9,
        error_messages=dict.fromkeys(
            ["invalid", "min_value", "max_value"], "There is no such page, so this is page 1."
        ),
    ),
}
_DEFAULTS = {"sort": DEFAULT_SORT, "view": "table", "period": "week"}
_Fields: Any = type("_Fields", (forms.Form,), dict(_FIELDS))


class NodesForm(_Fields):  # type: ignore[misc]
    def __init__(self, params: QueryDict) -> None:
        super().__init__(params)
        self.full_clean()
        self.page_number: int = self.cleaned_data.pop("page", None) or 1
        # Only what is valid and differs from the default.
        self.chosen: dict[str, Any] = {
            name: value for name, value in self.cleaned_data.items() if value not in (None, "", [], _DEFAULTS.get(name))
        }
        shown = _DEFAULTS | self.chosen
        self.shown_sort, self.shown_view, self.shown_period = shown["sort"], shown["view"], shown["period"]

    def clean_q(self) -> str:
        q = plain_text(self.cleaned_data["q"])
        try:
            return q if read_search(q) else ""
        except InvalidInput:
            raise ValidationError(TOO_LONG) from None

    def clean_country(self) -> list[str]:
        return list(dict.fromkeys(map(country_name, self.cleaned_data["country"])))

    def clean_with_unknown(self) -> str:
        return "on" if self.cleaned_data[WITH_UNKNOWN] else ""

    def clean_availability(self) -> list[str]:
        values = [value.strip().lower() for value in self.cleaned_data["availability"]]
        if unknown := [value for value in values if value not in AVAILABILITY_WORDS]:
            raise ValidationError(f"“{unknown[0][:40]}” is not one of these.")
        return values

    def clean(self) -> None:
        for name in RANGES:
            low, high = (self.cleaned_data.get(f"{end}_{name}") for end in ("min", "max"))
            if low is not None and high is not None and high < low:
                self.add_error(f"max_{name}", f"The most cannot be under the least, {number(low, 6)}.")

    def bounds(self) -> dict[str, tuple[float | None, float | None]]:
        pairs = {name: (self.chosen.get(f"min_{name}"), self.chosen.get(f"max_{name}")) for name in RANGES}
        return {name: pair for name, pair in pairs.items() if pair != (None, None)}

    def node_filter(self) -> NodeFilter:
        ticks = {facet.filter_field: self.chosen.get(name, ()) for name, facet in FACETS.items()}
        with_unknown = WITH_UNKNOWN in self.chosen
        return NodeFilter(q=self.chosen.get("q", ""), ranges=self.bounds(), with_unknown=with_unknown, **ticks)

    def query(self, **changes: Any) -> str:
        """The query string of what is chosen, with its "?". A change to None or to the default drops a field."""
        wanted = (self.chosen | changes).items()
        return query_string({name: value for name, value in wanted if value != _DEFAULTS.get(name)})

    def cleared_query(self) -> str:
        return query_string({name: self.chosen.get(name) for name in _DEFAULTS})

    def ranges(self) -> Iterator[tuple[str, Range, BoundField, BoundField]]:
        return ((name, it, self[f"min_{name}"], self[f"max_{name}"]) for name, it in RANGES.items())

    def chips(self) -> list[tuple[str, str]]:
        """Each filter in force: its words, and the query without it."""
        clauses = self.node_filter().clauses
        chips = [
            (str(clause), self.query(q=" ".join(it.typed for it in clauses if it != clause) or None))
            for clause in clauses
        ]
        for name in FACETS:
            if values := self.chosen.get(name):
                chips.append((ticks_words(name, values), self.query(**{name: None})))
        for name, pair in self.bounds().items():
            chips.append((range_words(name, *pair), self.query(**{f"min_{name}": None, f"max_{name}": None})))
        if WITH_UNKNOWN in self.chosen:
            chips.append(("Unknown figures included", self.query(with_unknown=None)))
        return chips


def query_string(fields: dict[str, Any]) -> str:
    plain = {name: f"{it:.12g}" if isinstance(it, float) else it for name, it in fields.items() if it is not None}
    return f"?{urlencode(plain, doseq=True)}" if plain else ""


def ticks_words(facet: str, values: list[str]) -> str:
    return f"{FACETS[facet].title}: {', '.join(value_label(facet, value) for value in values)}"


def range_words(name: str, low: float | None, high: float | None) -> str:
    amounts = " to ".join(number(bound, 6) for bound in (low, high) if bound is not None)
    ending = " or more" if high is None else " or less" if low is None else ""
    return f"{RANGES[name].title}: {amounts} {RANGES[name].unit}".strip() + ending
