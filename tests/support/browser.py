"""Headless Chromium, which may reach nothing but one service."""

from contextlib import contextmanager

from benchmarks.browser import browser_page, find_chromium
from tests.support.missing import lacks


@contextmanager
def watched_page(url, **options):
    """Fails if the page logs an error, opens an alert, or asks for another origin."""
    if not find_chromium():
        lacks("Chromium; install it, or set CHROMIUM")
    with browser_page(url, **options) as (page, complaints):
        yield page, complaints
    assert complaints == []
