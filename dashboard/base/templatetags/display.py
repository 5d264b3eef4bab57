"""`{% load display %}`: figures, times, icons and small components, written the same way on every page."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Protocol

from django import template
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import conditional_escape, format_html
from django.utils.safestring import SafeString

from dashboard.base import static_files
from dashboard.base.templatetags.icon_shapes import SHAPES
from scheduler_core.model.durations import MOMENT_TEXT, moment_text
from scheduler_core.model.use import CardUse
from scheduler_core.placement.fleet.units import hourly_text
from scheduler_core.placement.fleet.usage import Limited

register = template.Library()
register.simple_tag(static_files.plotly_url)

ENDING_SOON_SECONDS = 3600
LOAN_WORDS = "for up to a day"
GPU_WORDS = {
    "obtainable": "free",
    "limited": "free for a limited time",
    "shared": "partly shared",
    "busy": "busy",
    "idle": "held but idle",
    "in_use": "held",
    "blocked": "blocked",
    "offline": "offline",
    "listed": "listed",
}


class DrawnCard(Protocol):
    @property
    def index(self) -> int: ...
    @property
    def state(self) -> str: ...
    @property
    def free_share(self) -> float: ...
    @property
    def label(self) -> str: ...
    @property
    def free_until(self) -> float | None: ...
    @property
    def free_for_s(self) -> float | None: ...


@register.filter
def number(value: float | str | None, places: int = 2) -> str:
    """`{{ 1024.50|number }}` is "1,024.5". A missing variable reaches a filter as "", and is unknown like None."""
    if value is None or value == "":
        return "unknown"
    whole, _, fraction = f"{float(value):z,.{places}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")


@register.filter
def usd(amount: float) -> str:
    """A sum: `{{ 2.2|usd }}` is "$2.20". It never reads as nothing unless it is."""
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


@register.filter
def hourly(usd_per_hour: float | str | None) -> str:
    """A price: `{{ 0.526|hourly }}` is "$0.526"."""
    return "No price" if usd_per_hour is None or usd_per_hour == "" else hourly_text(float(usd_per_hour))


@register.filter
def span(seconds: float) -> str:
    """`{{ 130|span }}` is "2 min". static/base/times.js takes the same steps."""
    for below, unit_seconds, unit in ((60, 1, "s"), (3600, 60, "min"), (48 * 3600, 3600, "h")):
        if seconds < below:
            return f"{int(seconds // unit_seconds)} {unit}"
    return f"{int(seconds // 86400)} d"


@register.filter
def message_tone(level_tag: str) -> str:
    return {"success": "ok", "warning": "warn", "error": "bad"}.get(level_tag, "")


@register.simple_tag
def age(moment: datetime | None) -> str:
    """`{% age node.seen_at %}` is "21 s", and keeps counting in the browser."""
    if not moment:
        return "never"
    seconds = max(0, int((timezone.now() - moment).total_seconds()))
    return format_html('<time datetime="{}" data-age="{}">{}</time>', moment.isoformat(), seconds, span(seconds))


@register.inclusion_tag("components/countdown.html")
def countdown(end: datetime, since: datetime | None = None) -> dict[str, Any]:
    """`{% countdown machine.expires_at %}` is "7 h 57 min", and keeps counting in the browser. `since` adds a bar."""
    left = max(0, int((end - timezone.now()).total_seconds()))
    whole = max(1, left, int((end - since).total_seconds())) if since else None
    return {"end": end, "left": left, "text": _two_units(left), "soon": ENDING_SOON_SECONDS, "whole": whole}


def _two_units(seconds: int) -> str:
    """static/base/times.js takes the same steps."""
    for large, large_unit, small, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if seconds >= large:
            return f"{seconds // large} {large_unit} {seconds % large // small} {small_unit}"
    return f"{seconds} s"


@register.simple_tag
def clock(moment: datetime | float | None, seconds: bool = False) -> str:
    """`{% clock event.at %}` is "14:00" in the browser's time zone, with the day unless it is today."""
    if not moment:
        return "unknown"
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return format_html(
        '<time datetime="{}" data-clock="{}">{}</time>',
        moment.isoformat(),
        "seconds" if seconds else "minutes",
        f"{moment.astimezone(UTC):%d %b, %H:%M} UTC",
    )


@register.filter
def with_clocks(text: Any) -> str:
    """`{{ refusal|with_clocks }}` is its text, with each time that it names on the browser's clock."""
    return SafeString(MOMENT_TEXT.sub(_as_clock, conditional_escape(text)))


def _as_clock(found: re.Match[str]) -> str:
    try:
        return clock(datetime.fromisoformat(found[1]).replace(tzinfo=UTC))
    except ValueError:  # someone's own words, which only look like a time
        return found[0]


@register.filter
def is_past(unix_seconds: float | str | None) -> bool:
    return isinstance(unix_seconds, float | int) and unix_seconds <= timezone.now().timestamp()


@register.simple_tag
def icon(name: str) -> str:
    """`{% icon "check" %}`; icon_shapes.py has the names. Screen readers skip it, so put a word beside it."""
    return format_html('<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', SHAPES[name])


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, label: str, path: str, *other_paths: str) -> str:
    """Its icon is named like its label. It is marked as current on every page below one of the paths."""
    here = context["request"].path
    is_current = here == path or (path != "/" and here.startswith((path, *other_paths)))
    current = format_html(' aria-current="{}"', "page") if is_current else ""
    return format_html('<a class="nav-link" href="{}"{}>{}{}</a>', path, current, icon(label.lower()), label)


@lru_cache(1024, typed=True)
def _drawn(template_name: str, **context: Hashable) -> SafeString:
    """For components that a table repeats, most of them alike."""
    return render_to_string(template_name, context)


@register.simple_tag
def meter(used: float | None, total: float | None, label: str = "") -> str:
    percent = min(100, max(0, round(100 * used / total))) if used and total else 0
    known = used is not None and total is not None
    return _drawn("components/meter.html", used=used, total=total, label=label, known=known, percent=percent)


@register.simple_tag
def gpu_squares(cards: Iterable[DrawnCard], uses: Sequence[CardUse] = ()) -> str:
    squares = [_square(card, uses[card.index] if uses else CardUse()) for card in cards]
    counts = Counter(look for look, _ in squares)
    summary = ", ".join(f"{counts[look]} {word}" for look, word in GPU_WORDS.items() if counts[look])
    return _drawn("components/gpu_squares.html", squares=tuple(squares), summary=summary)


def card_look(card: DrawnCard, use: CardUse) -> str:
    """Its square, as a key of GPU_WORDS."""
    if card.state in ("obtainable", "in_use") and 0 < card.free_share < 1:
        return "shared"
    if card.state == "in_use" and use.is_idle is not None:
        return "idle" if use.is_idle else "busy"
    return "limited" if limit_text(card) else card.state


def limit_text(card: DrawnCard) -> str:
    """What follows "free", if anything does. `with_clocks` puts it on the reader's clock."""
    until = f"until {moment_text(card.free_until)}" if card.free_until else ""
    return ", ".join(filter(None, (LOAN_WORDS if card.free_for_s else "", until)))


@register.filter
def limited_text(limited: Limited, free_gpus: float) -> str:
    """`{{ view.limited|limited_text:view.free.gpus }}` is "2 only until 14:00", or "" if no free GPU has a limit."""
    if not limited.gpus:
        return ""
    limit = format_html("until {}", clock(limited.until)) if limited.until else LOAN_WORDS
    if not limited.is_alike:
        limit = format_html("for a time, the first {}", limit)
    return format_html("{}only {}", f"{number(limited.gpus)} " if limited.gpus < free_gpus else "", limit)


def _square(card: DrawnCard, use: CardUse) -> tuple[str, str]:
    name, look = f"GPU {card.index}, {card.label}" if card.label else f"GPU {card.index}", card_look(card, use)
    words = [f"free {limit_text(card)}" if look == "limited" else GPU_WORDS[look]]
    if look == "shared":
        words.append(f"{card.free_share:.0%} free {limit_text(card)}".strip())
    if use.utilization_percent is not None and look in ("shared", "busy", "idle"):
        words.append(f"{use.utilization_percent:.0f}% utilisation")
    return look, f"{name}: {', '.join(words)}"


@register.filter
def card_figures(use: CardUse, memory_gib: float | None) -> str:
    """`{{ use|card_figures:80 }}` is "48.1 / 80 GiB · 71 °C · 401 W", without what is unknown."""
    memory_unit = f"/ {number(memory_gib)} GiB" if memory_gib else "GiB"
    figures = (use.memory_used_gib, 1, memory_unit), (use.temperature_c, 0, "°C"), (use.power_w, 0, "W")
    known = (f"{number(figure, places)} {unit}" for figure, places, unit in figures if figure is not None)
    return " · ".join(text.replace(" ", "\N{NO-BREAK SPACE}") for text in known)
