from datetime import timedelta
from types import SimpleNamespace

import pytest
from django import forms
from django.core.paginator import Paginator
from django.http import QueryDict
from django.template import Context, Template
from django.utils import timezone


def render(source, **values):
    return Template("{% load display %}" + source).render(Context(values))


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (100, "100"), (1024.5, "1,024.5"), (1 / 3, "0.33"), (-1e-9, "0"), (None, "unknown")]
)
def test_a_number_has_separators_and_no_trailing_zeros(value, text):
    assert render("{{ value|number }}", value=value) == text


@pytest.mark.parametrize(("value", "text"), [(0, "$0.00"), (1240.5, "$1,240.50"), (1.3e-6, "&lt;$0.01")])
def test_a_sum_is_in_cents_and_never_reads_as_nothing_unless_it_is(value, text):
    assert render("{{ value|usd }}", value=value) == text


def test_an_hourly_price_has_the_figures_that_a_days_sum_needs():
    expected = {0.8 / 24: "$0.0333", 3.2 / 24: "$0.133", 0.5: "$0.50", 0.99999: "$1.00", 32.7726: "$32.77"}
    expected |= {0: "$0.00", 0.00416: "$0.00416", 1e-12: "$0.000001", None: "No price"}
    assert {value: render("{{ value|hourly }}", value=value) for value in expected} == expected


@pytest.mark.parametrize(("seconds", "text"), [(-5, "0 s"), (130, "2 min"), (47 * 3600, "47 h"), (3 * 86400, "3 d")])
def test_an_age_takes_the_unit_that_suits_it(seconds, text):
    assert f">{text}</time>" in render("{% age moment %}", moment=timezone.now() - timedelta(seconds=seconds))


@pytest.mark.parametrize(
    ("used", "total", "words"),
    [(16, 64, "width: 25%"), (70, 64, "width: 100%"), (0, 0, "/ 0"), (None, 64, "unknown"), (1, None, "unknown")],
)
def test_a_meter_stays_in_its_track_and_never_shows_unknown_as_zero(used, total, words):
    assert words in render("{% meter used total %}", used=used, total=total)


def test_gpu_squares_say_in_words_what_they_show():
    states = [
        ("in_use", 0),
        ("obtainable", 0.4),
        ("obtainable", 1),
        ("obtainable", 1),
        ("blocked", 0.5),
        ("offline", 0),
    ]
    cards = [
        SimpleNamespace(free_until=None, free_for_s=None, index=i, state=state, free_share=share, label="<A100>")
        for i, (state, share) in enumerate(states)
    ]
    html = render("{% gpu_squares cards %}", cards=cards)
    assert 'aria-label="GPUs: 2 free, 1 partly shared, 1 held, 1 blocked, 1 offline"' in html
    assert "GPU 1, &lt;A100&gt;: partly shared, 40% free" in html


def test_a_field_shows_its_unit_help_and_error():
    class SizeForm(forms.Form):
        memory = forms.FloatField(help_text="At least this much.")
        memory.unit = "GiB"

    html = SizeForm({"memory": "lots"})["memory"].as_field_group()
    for words in (">GiB<", 'id="id_memory_helptext">At least this much.', "Enter a number.", 'value="lots"'):
        assert words in html


@pytest.mark.parametrize(
    ("given", "link"),
    [({}, "?q=h100&amp;page=2"), ({"params": QueryDict("state=running")}, "?state=running&amp;page=2")],
)
def test_the_pager_keeps_the_query(rf, given, link):
    page = Paginator(range(120), 50).page(1)
    html = render('{% include "components/pager.html" %}', page=page, request=rf.get("/?q=h100"), **given)
    assert "1–50 of 120" in html
    assert f'href="{link}"' in html
