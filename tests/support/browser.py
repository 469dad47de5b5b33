"""A headless Chromium page on one service, with all that goes wrong in it."""

import os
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
    assert complaints == []


def settle(page):
    """Waits until no write is under way."""
    expect(page.locator(".writes[aria-disabled=true]")).to_have_count(0)


@contextmanager
def held_writes(page):
    """A connection so slow that no write arrives before the block ends. Gives those that wait."""
    waiting, is_holding = [], True

    def hold(route):
        if is_holding and route.request.method != "GET":
            waiting.append(route)
        else:
            route.fallback()

    page.route("**/*", hold)
    yield waiting
    is_holding = False
    for route in waiting:
        route.fallback()
