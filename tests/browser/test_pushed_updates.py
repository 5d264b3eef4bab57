"""What holds for every live part, shown on one of the tests' own."""

import json
import zlib

import pytest
from django.http import HttpResponse
from django.template import engines
from django.urls import include, path
from playwright.sync_api import expect

pytestmark = pytest.mark.urls(__name__)

PAGE = '{% extends "base.html" %}{% block content %}<div data-live="trial" data-query=""></div>{% endblock %}'
PART = """<h1>Update {count}</h1><div style="height: 1500px"></div>
<a href="/nodes/">{count} free</a>
<details><summary>{count} more</summary><p>Folded</p></details>
<div class="table-scroll"><p style="width: 3000px">{count}</p></div>
<form action="/note"><input name="gpus" type="number"><input name="spot" type="checkbox"></form>
"""


def trial(request):
    return HttpResponse(engines.all()[0].from_string(PAGE).render({}, request))


urlpatterns = [path("trial", trial), path("", include("dashboard.urls"))]


@pytest.fixture
def page(page_as, member):
    """`page.push(N, *rows)` sends update N, with a Delete button for each row."""
    page, sockets = page_as(member), []
    page.route_web_socket("**/live", lambda socket: sockets.append(socket))

    def push(count, *rows):
        html = PART.format(count=count) + "".join(f'<p data-row="{row}"><button>Delete</button></p>' for row in rows)
        update = {"name": "trial", "query": "", "html": html, "digest": str(count)}
        sockets[0].send(zlib.compress(json.dumps(update).encode()))

    page.push = push
    page.goto("/trial")
    expect(page.locator("[data-connection=live]")).to_be_visible()
    push(1, "a", "b")
    return page


def test_an_update_waits_for_the_caret_and_then_keeps_text_ticks_folds_scrolling_and_focus(page):
    page.get_by_text("1 more").click()
    page.get_by_role("checkbox").check()
    page.locator(".table-scroll").evaluate("box => box.scrollTo(300, 0)")
    page.get_by_role("spinbutton").press_sequentially("1")
    page.push(2, "a", "b")
    page.keyboard.type("6")
    expect(page.get_by_role("heading")).to_have_text("Update 1")
    page.get_by_role("link", name="1 free").focus()
    scrolled = page.evaluate("scrollY")
    expect(page.get_by_role("link", name="2 free")).to_be_focused()
    expect(page.get_by_role("spinbutton")).to_have_value("16")
    expect(page.get_by_role("checkbox")).to_be_checked()
    expect(page.get_by_text("Folded")).to_be_visible()
    assert page.locator(".table-scroll").evaluate("box => box.scrollLeft") == 300
    page.push(3, "a", "b")
    expect(page.get_by_role("link", name="3 free")).to_be_focused()
    assert scrolled > 0
    assert page.evaluate("scrollY") == scrolled


def test_the_focus_follows_its_row_and_never_passes_to_another_rows_button(page):
    page.locator('[data-row="b"] button').focus()
    page.push(2, "c", "a", "b")
    expect(page.get_by_role("heading")).to_have_text("Update 2")
    expect(page.locator('[data-row="b"] button')).to_be_focused()
    page.push(3, "c", "a", "d")
    expect(page.get_by_role("heading")).to_have_text("Update 3")
    expect(page.locator("button:focus")).to_have_count(0)


def test_the_focus_stays_in_its_part_when_its_element_is_gone(page):
    page.locator('[data-row="b"] button').focus()
    for count in (2, 3):
        page.push(count, "a")
        expect(page.get_by_role("heading", name=f"Update {count}")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="3 free")).to_be_focused()
