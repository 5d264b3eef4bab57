"""The real site under uvicorn, in the system's Chromium."""

import os
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rigs.chromium import launch_options

expect.set_options(timeout=20_000)  # a busy computer can take more than Playwright's 5 s to draw a page


# Playwright keeps an event loop running in the main thread, so it and its browser end with this folder's tests.
@pytest.fixture(scope="package")
def playwright():
    launch_options()  # skips where there is no Chromium
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as running:
        patch.setitem(os.environ, "DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield running


@pytest.fixture(scope="package")
def launch_browser(playwright, pytestconfig):
    return partial(playwright.chromium.launch, headless=not pytestconfig.getoption("--headed"), **launch_options())


@pytest.fixture(scope="package")
def browser(launch_browser):
    with launch_browser() as chromium:
        yield chromium


@pytest.fixture
def page_as(browser, site, client_as):
    """`page_as(user, **context_options)` opens a page, signed out if `user` is None.

    A console error, a script error or a request to another origin fails the test. Chromium logs a 4xx reply as
    an error, so a test that provokes one says so: `page_as(user, expected_statuses=[422])`.
    """
    contexts, faults = [], []

    def open_page(user, expected_statuses=(), **options):
        context = browser.new_context(**{"base_url": site, "viewport": {"width": 1440, "height": 900}} | options)
        contexts.append(context)
        if user:
            cookies = client_as(user).cookies
            context.add_cookies([{"name": name, "value": cookies[name].value, "url": site} for name in cookies])
        expected = [f"status of {status}" for status in expected_statuses]

        def check_message(message):
            if message.type == "error" and not any(words in message.text for words in expected):
                faults.append(f"console: {message.text} ({message.location['url']})")

        def check_request(request):
            if not request.url.startswith((f"{site}/", "data:", "blob:")):
                faults.append(f"request to another origin: {request.url}")

        context.on("console", check_message)
        context.on("request", check_request)
        context.on("weberror", lambda error: faults.append(f"script: {error.error}"))
        return context.new_page()

    yield open_page
    seen = list(faults)
    for context in contexts:
        context.close()
    assert not seen
