"""A headless Chromium page on one service, with all that goes wrong in it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, expect, sync_playwright

from tests.support.missing import lacks

# Chromium's own services must not call out either.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TIMEOUT_MILLISECONDS = 60_000


def find_chromium() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


@contextmanager
def browser_page(url: str, **options) -> Iterator[tuple[Page, list[str]]]:
    complaints: list[str] = []

    def note_request(request) -> None:
        if not request.url.startswith((f"{url}/", f"blob:{url}/", "data:")):
            complaints.append(f"asked for {request.url}")

    def answer(dialog) -> None:
        if dialog.type != "confirm":
            complaints.append(f"opened {dialog.type}: {dialog.message}")
        dialog.accept()

    expect.set_options(TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
        page = browser.new_page(base_url=url, **options)
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", note_request)
        page.on("dialog", answer)
        yield page, complaints
        browser.close()


@contextmanager
def watched_page(url, **options):
    """Fails if the page logs an error, opens an alert, or asks for another origin."""
    if not find_chromium():
        lacks("Chromium; install it, or set CHROMIUM")
    with browser_page(url, **options) as (page, complaints):
        yield page, complaints
    assert complaints == [], complaints


def settle(page):
    """Waits until no write is under way."""
    expect(page.locator(".writes[aria-disabled=true]")).to_have_count(0)


class SlowConnection:
    """Holds a page's requests back for as long as a test needs, so that no timing decides."""

    def __init__(self, page):
        self.page, self.writes = page, []
        self._held, self._methods = [], ()
        page.route(re.compile(r"^(?!.*/static/)"), self._receive)

    @contextmanager
    def holding(self, *methods):
        self._methods = methods
        yield
        self._release()

    def click_often(self, name):
        """Double-clicks a button, and clicks there again while the write and the reads wait."""
        page, before = self.page, len(self.writes)
        settle(page)
        button = page.get_by_role("button", name=name, exact=True).first
        with self.holding("POST", "DELETE"):
            button.hover()
            box = button.bounding_box()
            spot = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            page.mouse.dblclick(*spot)
            self._await_request()
            page.mouse.click(*spot)
            self._release(then_hold=("GET",))
            self._await_request()
            self._click_if_it_writes(spot, 1)
        settle(page)
        # The second click of a slow double click, on whatever has taken the button's place.
        self._click_if_it_writes(spot, 2)
        settle(page)
        assert len(self.writes[before:]) == 1, (name, self.writes[before:])

    def _receive(self, route):
        request = route.request
        # That request only looks up the data set to write to, and may be repeated.
        if request.method != "GET" and not request.url.endswith("/dataset"):
            self.writes.append(f"{request.method} {request.url}")
        self._held.append(route) if request.method in self._methods else route.fallback()

    def _await_request(self):
        while not self._held:
            self.page.wait_for_timeout(20)

    def _release(self, then_hold=()):
        held, self._held, self._methods = self._held, [], then_hold
        for route in held:
            route.fallback()

    def _click_if_it_writes(self, spot, click_count):
        if self.page.evaluate(
            "([x, y]) => !!document.elementFromPoint(x, y).closest('.writes')", spot
        ):
            self.page.mouse.down(click_count=click_count)
            self.page.mouse.up(click_count=click_count)
