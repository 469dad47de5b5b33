"""A user who makes slips, on a slow connection or beside a colleague."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import SlowConnection, settle, watched_page
from tests.support.data import QUICK
from tests.support.reviewing import WRONG

pytestmark = pytest.mark.long


def open_suspects(page, review, position=0):
    page.goto(f"/#/jobs/{review.job['id']}/labels")
    page.locator(".tile").nth(position).click()
    return [i["sample"] for i in review.tercel.items(f"/jobs/{review.job['id']}/label-issues")]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def forgive(complaints, status):
    """A browser logs each refused request."""
    assert {status in complaint for complaint in complaints} == {True}
    complaints.clear()


def test_undo_takes_back_the_slip_and_not_the_next_image(tercel, label_review):
    with watched_page(tercel.url) as (page, _):
        _, slip, excluded = open_suspects(page, label_review, 2)
        press(page, "x", "ArrowLeft", "a", "u")
        said = f"Undid “Relabelled as {WRONG[slip]}” for {slip}."
        expect(page.get_by_text(said)).to_be_visible()
        expect(page.get_by_role("dialog")).to_contain_text("2 of 3")
        assert label_review.verdicts() == {excluded: ("excluded", None)}

        page.keyboard.press("Escape")
        page.get_by_role("button", name="Accept all").click()
        expect(page.get_by_role("link", name="3 corrections")).to_be_visible()
        settle(page)
        press(page, "u")
        expect(page.get_by_text("Undid 2 decisions.")).to_be_visible()
    assert label_review.verdicts() == {excluded: ("excluded", None)}


def test_a_key_during_a_slow_save_does_not_reach_the_next_image(tercel, label_review):
    with watched_page(tercel.url) as (page, _):
        first, *_ = open_suspects(page, label_review)
        with SlowConnection(page).holding("POST"):
            page.keyboard.type("a1")
        expect(page.get_by_text("pressed during the save was ignored")).to_be_visible()
        expect(page.get_by_role("dialog")).to_contain_text("2 of 3")
    assert label_review.verdicts() == {first: ("relabelled", WRONG[first])}


def test_a_colleagues_decision_is_shown_and_never_overruled_unseen(tercel, label_review):
    with watched_page(tercel.url) as (page, complaints):
        first, second, _ = open_suspects(page, label_review)
        with SlowConnection(page).holding("POST"):
            page.keyboard.type("ax")
            label_review.post(first, "confirm")
        expect(page.get_by_text("just changed elsewhere")).to_be_visible()
        expect(page.get_by_role("dialog").get_by_text("Confirmed")).to_be_visible()
        forgive(complaints, "409")
        press(page, "u", "Escape")
        label_review.post(second, "exclude")
        expect(page.locator(".tile").nth(1)).to_contain_text("Excluded")
    assert label_review.verdicts() == {first: ("confirmed", None), second: ("excluded", None)}


def test_a_stale_tab_rolls_nothing_back_and_an_open_one_follows(tercel, promoted):
    with watched_page(tercel.url) as (page, complaints):
        page.goto(f"/#{promoted}")
        with SlowConnection(page).holding("POST"):
            page.get_by_role("button", name="Roll back").click()
            tercel.post(f"{promoted}/rollback")
        expect(page.get_by_text("is now version 2, not 3")).to_be_visible()
        expect(page.get_by_text("version 2 answers for this name")).to_be_visible()
        tercel.post(f"{promoted}/promote", json={"version": 1})
        expect(page.get_by_text("version 1 answers for this name")).to_be_visible()
        forgive(complaints, "409")


@pytest.mark.long
def test_a_job_on_a_corrected_path_shows_the_corrections_and_offers_them(tercel, label_review):
    label_review.post(excluded := next(iter(WRONG)), "exclude")
    job = tercel.succeed({"dataset": label_review.job["request"]["dataset"], **QUICK})
    with watched_page(tercel.url) as (page, _):
        page.goto(f"/#/jobs/{job['id']}/labels")
        expect(page.locator(".tile.decided")).to_contain_text("Excluded")
        SlowConnection(page).click_often("Run it with the corrections")
        page.wait_for_url(lambda url: job["id"] not in url)
        again = tercel.wait(page.url.rpartition("/")[2])
    assert [each["id"] for each in tercel.items("/jobs")[:2]] == [again["id"], job["id"]]
    assert "corrections_ignored" not in [warning["code"] for warning in again["warnings"]]
    assert excluded not in [row["sample"] for row in tercel.items(f"/jobs/{again['id']}/samples")]


def test_a_data_sets_page_counts_what_applies_and_its_twin_points_to_it(tercel, label_review):
    for decision in ({"action": "relabel", "label": "red"}, {"action": "confirm"}):
        label_review.post(next(iter(WRONG)), **decision)
    twin = tercel.post("/datasets", json=label_review.job["request"]["dataset"]).json()
    with watched_page(tercel.url) as (page, _):
        page.goto(f"/#/datasets/{twin['id']}")
        page.get_by_role("link", name="another data set").click()
        expect(page.get_by_role("heading", name="1 correction in")).to_be_visible()
        expect(page.get_by_role("cell", name="Relabelled as red no longer applies")).to_be_visible()
    tercel.delete(f"/datasets/{twin['id']}").raise_for_status()
