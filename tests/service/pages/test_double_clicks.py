"""Every button that writes is clicked again at each stage of a slow request, and acts once."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import SlowConnection, watched_page
from tests.support.data import QUICK, paint_classes
from tests.support.reviewing import UNBOXED, WRONG
from tests.support.service import FINISHED

pytestmark = pytest.mark.long


def new_job(tercel, page):
    """The job that the page has gone on to, which must be the newest."""
    job = tercel.items("/jobs", limit=1)[0]
    expect(page).to_have_url(re.compile(job["id"]))
    return job


def withdraw(tercel, job):
    tercel.post(f"/jobs/{job['id']}/cancel")
    tercel.until(job["id"], lambda now: now["status"] in FINISHED)
    tercel.delete(f"/jobs/{job['id']}").raise_for_status()


def test_data_sets_and_jobs(tercel, root, trained):
    endless = QUICK | {"train": QUICK["train"] | {"epochs": 10**5, "eval_interval": 20}}
    with watched_page(tercel.url) as (page, complaints):
        line = SlowConnection(page)
        page.goto("/#/new")
        page.get_by_role("textbox", name="Path").fill(
            str(paint_classes(root / "clicked twice", 10))
        )
        line.click_often("Check the data")
        line.click_often("Check again")
        page.get_by_text("How it is read").click()
        line.click_often("Check with these settings")
        dataset = page.url

        page.get_by_label("Version to score").select_option("shared@1")
        line.click_often("Evaluate")
        evaluation = new_job(tercel, page)
        page.goto(dataset)
        withdraw(tercel, evaluation)
        page.get_by_label("More of the spec").fill(json.dumps(endless))
        line.click_often("Start training")
        job = new_job(tercel, page)
        try:
            line.click_often("Cancel")
            line.click_often("Resume")
            expect(page.get_by_text("samples a second")).to_be_visible()
            line.click_often("Stop and keep")
            assert tercel.wait(job["id"])["status"] == "succeeded"
        finally:
            tercel.post(f"/jobs/{job['id']}/cancel")
        line.click_often("Delete")
        page.goto(dataset)
        line.click_often("Delete")
        expect(page.get_by_role("heading", name="Data sets", exact=True)).to_be_visible()
        # A page may read on for a moment after its subject is deleted or checked again.
        complaints[:] = [text for text in complaints if "404" not in text and "409" not in text]
    assert "clicked twice" not in [each["name"] for each in tercel.items("/datasets")]


def test_models(tercel, promoted, colours):
    with watched_page(tercel.url) as (page, complaints):
        line = SlowConnection(page)
        page.goto(f"/#{promoted}")
        for name, champion in (("Roll back", 2), ("Promote", 3)):
            line.click_often(name)
            assert tercel.get(promoted).json()["champion"] == champion
        page.get_by_role("textbox", name="Path").fill(str(colours))
        line.click_often("Evaluate")
        # Imported versions cannot be compared yet, and a browser logs that refusal.
        complaints[:] = [complaint for complaint in complaints if "409" not in complaint]
        evaluation = new_job(tercel, page)
    withdraw(tercel, evaluation)


def test_a_click_after_a_lost_answer_starts_no_second_job(tercel, promoted, colours):
    started = []

    def lose_the_answer(route):
        started.append(route.fetch().json()["id"])
        route.abort()

    with watched_page(tercel.url) as (page, complaints):
        page.goto(f"/#{promoted}")
        page.get_by_role("textbox", name="Path").fill(str(colours))
        page.route(f"{tercel.url}/jobs", lose_the_answer, times=1)
        with page.expect_event("requestfailed"):
            page.get_by_role("button", name="Evaluate").click()
        page.wait_for_timeout(1000)  # Or it would count as a double click.
        page.get_by_role("button", name="Evaluate").click()
        expect(page).to_have_url(re.compile(started[0]))
        complaints[:] = [text for text in complaints if "409" not in text and "ERR_" not in text]
    withdraw(tercel, tercel.job(started[0]))


def test_labels(tercel, label_review):
    suspects = f"/#/jobs/{label_review.job['id']}/labels"
    issues = tercel.items(f"/jobs/{label_review.job['id']}/label-issues")
    first, second, third = (issue["sample"] for issue in issues)
    with watched_page(tercel.url) as (page, _):
        line = SlowConnection(page)
        page.goto(suspects)
        page.locator(".tile").first.click()
        for name in (f"Relabel as {WRONG[first]}", "The label is right", "Exclude", "blue", "Undo"):
            line.click_often(name)
        decided = {first: ("relabelled", WRONG[first]), second: ("confirmed", None)}
        assert label_review.verdicts() == decided | {third: ("excluded", None)}
        page.keyboard.press("Escape")
        for name in ("Undo last action", "Accept all"):
            line.click_often(name)
        assert label_review.verdicts() == decided | {third: ("relabelled", WRONG[third])}
        page.get_by_role("link", name="3 corrections").click()
        line.click_often("Undo")
        assert label_review.verdicts() == decided
        page.goto(suspects)
        line.click_often("Retrain and compare")
        retrained = new_job(tercel, page)
    withdraw(tercel, retrained)


def test_boxes(tercel, box_review):
    def statuses():
        return [box["status"] for box in box_review.states()[UNBOXED]["boxes"]]

    with watched_page(tercel.url) as (page, _):
        line = SlowConnection(page)
        for tab in ("mistakes", "labels"):
            page.goto(f"/?{tab}#/jobs/{box_review.job['id']}/{tab}")
            page.locator(".tile", has=page.get_by_title(UNBOXED)).first.click()
            if tab == "mistakes":
                line.click_often(re.compile(r"^\w+ 0\.\d\d$"))
                assert statuses() == ["accepted"]
                line.click_often("Undo")
        for name in ("Accept the box", "Reject the box"):
            line.click_often(name)
        page.keyboard.press("ArrowLeft")
        line.click_often("Exclude the image")
        page.keyboard.press("ArrowLeft")
        line.click_often("Keep the image")
    assert statuses() == ["accepted", "rejected"]
    assert box_review.verdicts() == {UNBOXED: ("confirmed", None)}
