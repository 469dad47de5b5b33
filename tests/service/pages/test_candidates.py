"""A search on a job's page, and what a model's page says of its weights."""

from playwright.sync_api import expect

from tests.support.browser import watched_page
from tests.support.candidates import CANDIDATES, HISTORY, PROGRESS


def test_each_candidate_has_a_row_and_a_band_of_the_curves(tercel, trained):
    searching = trained | {"status": "running", "candidates": CANDIDATES, "progress": PROGRESS}
    history = {"items": HISTORY, "next": None}
    with watched_page(tercel.url) as (page, _):
        page.route(f"**/jobs/{trained['id']}", lambda route: route.fulfill(json=searching))
        page.route("**/metrics?*", lambda route: route.fulfill(json=history))
        page.goto(f"/#/jobs/{trained['id']}")
        expect(page.get_by_text("Candidate 4: epoch 4 of 6, 70 s left")).to_be_visible()
        expect(page.get_by_role("row", name="Leading")).to_contain_text("2. Frozen <b>")
        expect(page.get_by_role("row", name="Too slow")).to_contain_text("131 ms")
        chart = page.locator(".chart").first
        expect(chart.locator("polyline")).to_have_count(3)
        expect(chart.locator("text[text-anchor=middle]")).to_have_text(["1", "2", "Candidate 4"])
        page.goto("/#/models/shared")
        expect(page.get_by_text("No pretrained weights").first).to_be_visible()
