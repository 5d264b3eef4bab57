"""Lays one node's bars and empty stretches out in rows: a lane for each card, and one for what holds no card."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from math import ceil, inf
from typing import NamedTuple

from django.template.defaultfilters import pluralize
from django.utils.http import urlencode

from dashboard.base.templatetags.display import number
from dashboard.search.shown_node import ShownNode
from dashboard.timeline.forms import iso_minute
from scheduler_core.model.durations import MINUTE, moment_text
from scheduler_core.model.node import Workload
from scheduler_core.placement.fleet.timeline import LONGEST_LOAN_S
from scheduler_core.reports.occupancy import Bar, Occupancy, Stretch

MOST_ROWS = 8  # of one lane
MOST_BARS = 300  # of one node
# The lanes that are not a card's.
WHOLE, NO_CARD, ROOM = "whole", "no card", "room"
LANE_TITLES = {WHOLE: "Node", NO_CARD: "No GPU", ROOM: "Room"}
KIND_WORDS = {"running": "Running", "other": "Started elsewhere", "planned": "Planned", "booked": "Booked"}

Lane = int | str


class Label(NamedTuple):
    title: str
    note: str
    rows: int


@dataclass(frozen=True)
class Block:
    """A bar or a stretch, over adjacent rows."""

    look: str
    title: str
    owner: str
    words: str  # all about it, with its times as `moment_text` names them
    href: str
    start: float
    end: float
    row: int = 1
    rows: int = 1
    cards: int = 0
    left_percent: str = ""
    width_percent: str = ""
    runs_on: bool = False  # past the right edge

    @property
    def until(self) -> str:
        return iso_minute(self.end) if self.end < inf else ""


class NodeLanes:
    def __init__(self, occupancy: Occupancy, since: float, until: float, doubts: Collection[str], now: float) -> None:
        self.view, self.shown = occupancy.view, ShownNode(occupancy.view)
        self._since, self._until, self._doubts, self._now = since, until, doubts, now
        self.undated = [bar.work for bar in occupancy.bars if bar.start is None]
        dated = sorted(_others_as_one(occupancy.bars), key=lambda bar: (bar.kind != "maintenance", bar.start))
        self._rows = defaultdict[Lane, list[list[Bar]]](list)
        placed = [(bar, self._place(bar)) for bar in dated[:MOST_BARS]]
        self.left_out = len(dated) - sum(len(rows) == len(_lanes_of(bar)) for bar, rows in placed)
        cards = range(len(self.view.cards))
        lanes: list[Lane] = [WHOLE] if WHOLE in self._rows else []
        lanes += [*cards, *([NO_CARD] if NO_CARD in self._rows else []), *([] if cards else [ROOM])]
        self._heights = {lane: max(len(self._rows[lane]), 1) for lane in lanes}
        self._tops = dict(zip(lanes, accumulate(self._heights.values(), initial=1), strict=False))
        self.labels = [self._label(lane) for lane in lanes]
        blocks = [
            block for bar, rows in placed for block in self._spread(self._bar_block(bar), self._widened(bar, rows))
        ]
        for stretch in occupancy.stretches:
            its_lanes: Sequence[Lane] = stretch.cards or [ROOM]
            blocks += self._spread(self._stretch_block(stretch), dict.fromkeys(its_lanes))
        self.blocks = sorted(blocks, key=lambda block: (block.row, block.start))

    def _place(self, bar: Bar) -> dict[Lane, int | None]:
        """In each of its lanes, the first row that has room for it."""
        found: dict[Lane, int | None] = {}
        for lane in _lanes_of(bar):
            rows = self._rows[lane]
            at = next((at for at, row in enumerate(rows) if row[-1].end <= (bar.start or 0)), len(rows))
            if at == len(rows) < MOST_ROWS:
                rows.append([])
            if at < len(rows):
                rows[at].append(bar)
                found[lane] = at
        return found

    def _widened(self, bar: Bar, rows: dict[Lane, int | None]) -> dict[Lane, int | None]:
        """A bar that has a card to itself covers every row that the card's sharers need at other times."""

        def is_alone(lane: Lane) -> bool:
            others = (other for row in self._rows[lane] for other in row if other is not bar)
            return not any((other.start or 0) < bar.end and (bar.start or 0) < other.end for other in others)

        return {lane: None if bar.work.gpus >= 1 and is_alone(lane) else at for lane, at in rows.items()}

    def _label(self, lane: Lane) -> Label:
        if isinstance(lane, str):
            title = "Work" if lane == NO_CARD and not self.view.cards else LANE_TITLES[lane]
            return Label(title, "", self._heights[lane])
        card = self.view.cards[lane]
        return Label(f"GPU {lane}", card.state if card.state in ("blocked", "offline") else "", self._heights[lane])

    def _spread(self, block: Block, rows: dict[Lane, int | None]) -> Iterator[Block]:
        """One block for each run of adjacent rows. A lane without a row is taken whole."""
        taken = sorted(
            (self._tops[lane] + offset, str(lane))
            for lane, at in rows.items()
            if lane in self._tops
            for offset in (range(self._heights[lane]) if at is None else [at])
        )
        span_s = self._until - self._since
        left, right = (
            (min(max(at, self._since), self._until) - self._since) / span_s for at in (block.start, block.end)
        )
        block = replace(block, left_percent=f"{100 * left:.2f}", width_percent=f"{100 * (right - left):.2f}")
        for _, group in groupby(enumerate(taken), lambda it: it[1][0] - it[0]):
            run = [row_and_lane for _, row_and_lane in group]
            cards = len({lane for _, lane in run if lane.isdecimal()})
            yield replace(block, row=run[0][0], rows=len(run), cards=cards, runs_on=block.end > self._until)

    def _bar_block(self, bar: Bar) -> Block:
        work, start = bar.work, bar.start or self._now
        when = _when(start, bar.end, self._now)
        if bar.kind == "maintenance":
            words = f"Maintenance {when}. {work.name}".strip()
            return Block("maintenance", "Maintenance", work.name, words, f"/nodes/{self.view.id}/", start, bar.end)
        look, state = str(bar.kind), KIND_WORDS[bar.kind]
        if work.id in self._doubts:
            look, state = "doubt", "Booked, but in doubt"
        elif work.spot:
            state = f"{state} as spot" if isinstance(work, Workload) else "Spot, estimated"
        title = work.name or work.id
        amounts = [_cards_text(work.cards, work.gpus), f"{number(work.cpus)} CPU{pluralize(work.cpus)}"]
        words = f"{title}{f' of {work.owner}' if work.owner else ''}. {state}, {when}"
        words += f"{', when it gives way' if bar.gives_way else ''}. {', '.join(filter(None, amounts))}."
        href = f"/nodes/{self.view.id}/" if bar.kind == "other" else f"/machines/{work.id}/"
        return Block(look, title, work.owner, words, href, start, bar.end)

    def _stretch_block(self, stretch: Stretch) -> Block:
        start, end, view = stretch.start, stretch.end, self.view
        title = "Free for up to a day" if stretch.on_loan else "Free"
        what = _cards_text(stretch.cards, 1) or "Some CPUs and memory"
        words = f"{what}. {title}, {_when(start, end, self._now)}."
        href = ""
        if view.source.launchable and not view.node.obstacle:
            href, words = self._composer_on(stretch), f"{words} Compose a machine for it."
        return Block("loan" if stretch.on_loan else "empty", title, "", words, href, start, end)

    def _composer_on(self, stretch: Stretch) -> str:
        """For the part of it that is in sight, in whole minutes that lie inside it."""
        start = max(stretch.start, self._since, self._now)
        fields: dict[str, int | str] = {"node": self.view.id, "gpus": 1 if stretch.cards else 0}
        if start > self._now:
            start = ceil(start / MINUTE) * MINUTE
            fields["starts_at"] = iso_minute(start)
        end = min(stretch.end, start + LONGEST_LOAN_S if stretch.on_loan else inf)
        if end < inf or start > self._now:  # a booking must have an end
            fields["until"] = iso_minute(min(end, max(self._until, start + MINUTE)))
        return f"/compose/?{urlencode(fields)}"


def _lanes_of(bar: Bar) -> Sequence[Lane]:
    return [WHOLE] if bar.kind == "maintenance" else bar.work.cards or [NO_CARD]


def _others_as_one(bars: list[Bar]) -> list[Bar]:
    """The dated ones. A node may run a hundred of other people's workloads without cards, which share one bar.

    A few that have ends keep their own.
    """
    small = [bar for bar in bars if bar.kind == "other" and not bar.work.cards]
    rest = [bar for bar in bars if bar.start is not None and (bar.kind != "other" or bar.work.cards)]
    if len(small) > (MOST_ROWS if any(bar.end < inf for bar in small) else 1):
        all_of_them = Workload("", name=f"{len(small)} workloads", cpus=sum(bar.work.cpus for bar in small))
        small = [replace(small[0], work=all_of_them, end=max(bar.end for bar in small))]
    return [*small, *rest]


def _when(start: float, end: float, now: float) -> str:
    since = f"from {moment_text(start)} " if start > now else ""
    return f"{since}until {moment_text(end)}" if end < inf else f"{since}with no end"


def _cards_text(cards: tuple[int, ...], gpus: float) -> str:
    if not cards:
        return ""
    is_run = len(cards) > 2 and list(cards) == list(range(cards[0], cards[-1] + 1))
    indexes = f"{cards[0]} to {cards[-1]}" if is_run else ", ".join(map(str, cards))
    return f"{f'{number(gpus)} of ' if gpus < 1 else ''}GPU{pluralize(cards)} {indexes}"
