"""Which machines the list shows, and in which order. Its address says all of that."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple
from uuid import UUID

from django.core.paginator import Page, Paginator
from django.db.models import F, FloatField, Q
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.http import QueryDict
from django.urls import reverse

from dashboard.accounts.models import User
from dashboard.machines.models import BOOKED, Machine, MachineQuerySet
from dashboard.machines.web.list_search import TEMPLATE, matching
from scheduler_core.lifecycle.states import ENDED, State
from scheduler_core.model.text import folded
from scheduler_core.placement.fleet.categorical import natural_key

PAGE_ROWS = 50
_CURRENT = [state for state in State if state not in ENDED]
STATES: dict[str, tuple[str, Q]] = {
    "": ("Current", Q(state__in=_CURRENT)),
    **{state.value: (state.capitalize(), Q(state=state)) for state in _CURRENT},
    "waiting": ("Waiting", Q(state=State.WAITING) & ~BOOKED),
    "booked": ("Booked", BOOKED),
    "undecided": ("To decide", Q(state__in=_CURRENT) & ~Q(undecided="")),
    "ended": ("Ended", Q(state__in=ENDED)),
    **{state.value: (state.capitalize(), Q(state=state)) for state in State if state in ENDED},
    "all": ("Current and ended", Q()),
}
_FACETS = {"project": "launch__project__name", "node": "node_name", "template": "template_name"}


class Column(NamedTuple):
    title: str
    text: str = ""  # the field, where it is sorted as people read
    figures: tuple[Any, ...] = ()
    is_number: bool = False
    largest_first: bool = False


_AMOUNTS = tuple(Cast(KT(f"resources__{part}"), FloatField()) for part in ("gpus", "cpus", "memory_gib"))
COLUMNS = {
    "name": Column("Machine", "name"),
    "state": Column("State", "state"),
    "size": Column("Size", figures=_AMOUNTS, largest_first=True),
    "node": Column("Node", "node_name"),
    "owner": Column("Owner", "launch__owner__username"),
    "price": Column("Per hour", figures=(F("usd_per_hour"),), is_number=True, largest_first=True),
    "age": Column("Age", figures=(-F("launch_id"),), is_number=True),
    "time": Column("Time", figures=(F("expires_at"),), is_number=True),
}
USUAL_SORT = "age"


@dataclass(frozen=True)
class ListFilter:
    q: str = ""
    owner: str = ""  # "me", or "all" once somebody has chosen that
    state: str = ""
    project: str = ""
    node: str = ""
    template: str = ""
    sort: str = ""  # a column, with a minus before it for descending
    page: str = ""

    @classmethod
    def read(cls, params: QueryDict) -> "ListFilter":
        given = {field.name: params.get(field.name, "").strip() for field in fields(cls)}
        # Stored notifications link to ?show=.
        state = (given["state"] or params.get("show", "")).lower()
        is_sorted = given["sort"].removeprefix("-") in COLUMNS and given["sort"] != USUAL_SORT
        return cls(**given | {"state": "" if state == "current" else state, "sort": given["sort"] if is_sorted else ""})

    @property
    def query(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def address(self) -> str:
        return reverse("machines:list", query=self.query)

    def changed(self, **values: str) -> "ListFilter":
        return replace(self, page="", **values)

    @property
    def is_narrowed(self) -> bool:
        """By more than whose they are."""
        return any((self.q, self.state, self.project, self.node, self.template))

    @property
    def is_mine(self) -> bool:
        return self.owner == "me"

    def wider(self) -> Iterator[tuple[str, str]]:
        """Where else to look when nothing matches, each a label and an address."""
        if not self.state:
            yield "Include ended machines", self.changed(state="all").address
        if self.is_mine:
            yield "Include everyone’s", self.changed(owner="all").address

    def cleared(self) -> "ListFilter":
        return ListFilter(owner=self.owner, sort=self.sort)

    def page_for(self, user: User) -> "Page[UUID]":
        machines = self._in_scope(user).filter(**{_FACETS[name]: it for name in _FACETS if (it := getattr(self, name))})
        ids = self._sorted(machines)
        if self.q:
            found = matching(machines, self.q)
            ids = [one for one in ids if one in found]
        return Paginator(ids, PAGE_ROWS).get_page(self.page)

    def _in_scope(self, user: User) -> MachineQuerySet:
        _, in_state = STATES.get(self.state, ("", Q(pk__in=[])))
        machines: MachineQuerySet = Machine.objects.filter(in_state).alias(template_name=TEMPLATE)
        return machines.filter(launch__owner=user) if self.is_mine else machines

    def _sorted(self, machines: MachineQuerySet) -> Any:
        """Their ids. Machines without a value come last either way, and equals stay newest first."""
        if not self.sort:
            return machines.values_list("pk", flat=True)
        column, descends = COLUMNS[self.sort.removeprefix("-")], self.sort.startswith("-")
        if column.text:
            rows = list(machines.values_list("pk", column.text))
            keys = {text: (bool(text) == descends, _as_read(text)) for text in {text for _, text in rows}}
            return [one for one, _ in sorted(rows, key=lambda row: keys[row[1]], reverse=descends)]
        order = [(one.desc if descends else one.asc)(nulls_last=True) for one in column.figures]
        return machines.order_by(*order, "-launch_id", "number").values_list("pk", flat=True)

    def heads(self) -> list[dict[str, Any]]:
        sort, heads = self.sort or USUAL_SORT, []
        for name, column in COLUMNS.items():
            order = {name: "ascending", f"-{name}": "descending"}.get(sort, "")
            then = f"-{name}" if order == "ascending" or (not order and column.largest_first) else name
            address = self.changed(sort="" if then == USUAL_SORT else then).address
            heads.append({"name": name, "column": column, "order": order, "address": address})
        return heads

    def selects(self, user: User) -> list[dict[str, Any]]:
        """Each offers what the machines in this state have, and whatever the address has chosen."""
        machines = self._in_scope(user).annotate(template_name=TEMPLATE).order_by()
        found = list(machines.values_list(*_FACETS.values()).distinct())
        states = {self.state: self.state} if self.state not in STATES else {}
        selects = [_select("state", self.state, {name: label for name, (label, _) in STATES.items()} | states)]
        for place, name in enumerate(_FACETS):
            values = sorted(filter(None, {getattr(self, name), *(row[place] for row in found)}), key=_as_read)
            selects.append(_select(name, getattr(self, name), {"": "Any"} | {value: value for value in values}))
        sorts = {
            "" if sign + name == USUAL_SORT else sign + name: f"{column.title}, {order}"
            for name, column in COLUMNS.items()
            for sign, order in (("", "ascending"), ("-", "descending"))
        }
        return [*selects, _select("sort", self.sort, sorts)]


def _select(name: str, chosen: str, options: dict[str, str]) -> dict[str, Any]:
    return {"name": name, "chosen": chosen, "options": list(options.items())}


def _as_read(text: str) -> tuple[str, str]:
    """Without regard to case or accents, and job-2 before job-10. The databases agree on none of that."""
    return natural_key(folded(text)), text
