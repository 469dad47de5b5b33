"""Notes, tags, renaming, and what a version keeps of its deleted job."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import watched_page
from tests.support.data import MARKUP, quick_spec
from tests.support.service import problem


@pytest.fixture(scope="module")
def job(tercel, colours):
    return tercel.succeed(quick_spec(colours, name="tidy", train={"epochs": 2}))


def test_notes_and_tags_are_found_as_text(tercel, job):
    dataset = tercel.post(f"/jobs/{job['id']}/dataset").json()["id"]
    subjects = {"/jobs": job["id"], "/datasets": dataset, "/models": "tidy/versions/1"}
    for listing, subject in subjects.items():
        address = f"{listing}/{subject}"
        tercel.patch(address, json={"notes": "Blurred at 50% zoom"}).raise_for_status()
        noted = tercel.patch(address, json={"tags": [" nuit d'été ", "a_b", "a_b"]}).json()
        assert (noted["notes"], noted["tags"]) == ("Blurred at 50% zoom", ["nuit d'été", "a_b"])
        matching = ({"q": "zoom BLURRED"}, {"q": "d'été"}, {"tag": ["a_b", "nuit d'été"]})
        others = ({"q": "zoom sharp"}, {"q": "5_%"}, {"tag": "a"}, {"tag": ["a_b", "day"]})
        assert [len(tercel.items(listing, **query)) for query in matching] == [1] * 3
        assert [tercel.items(listing, **query) for query in others] == [[]] * 4
        assert problem(tercel.patch(address, json={"tags": ['a", "b']}), 422)
    said = tercel.command("note", job["id"], "--tag", "kept", "--untag", "a_b").stdout
    assert "Tags: nuit d'été, kept" in said


def test_a_renamed_model_serves_and_retrains_after_its_job_is_deleted(
    tercel, job, colours, trained
):
    image, history = colours / "test/red/0.png", tercel.items(f"/jobs/{job['id']}/metrics")
    tercel.put("/models/tidy/capture", json={"share": 0.5}).raise_for_status()
    assert problem(tercel.patch("/models/tidy", json={"name": "shared"}), 409) == "name_taken"
    assert tercel.patch("/models/tidy", json={"name": "neat"}).json()["champion"] == 1
    assert problem(tercel.predict("tidy", image), 404) == "model_not_found"
    assert tercel.predict("neat", image).json()["model"]["job_id"] == job["id"]
    assert tercel.get("/models/neat/capture").json()["share"] == 0.5
    assert len(tercel.items("/models/neat/history")) == 1
    assert [each["id"] for each in tercel.items("/jobs", model="neat")] == [job["id"]]

    tercel.delete(f"/jobs/{job['id']}").raise_for_status()
    assert problem(tercel.get(f"/jobs/{job['id']}"), 404) == "job_not_found"
    assert tercel.items("/jobs", model="neat") == []
    assert not (tercel.home / "store/jobs" / job["id"]).exists()
    assert tercel.get("/models/neat/versions/1/job").json()["metrics"] == job["metrics"]
    assert tercel.items("/models/neat/versions/1/metrics") == history
    with watched_page(tercel.url) as (page, _):
        page.goto("/#/models/neat/1")
        expect(page.get_by_text("Closing checks passed")).to_be_visible()
        page.get_by_text("notes").and_(page.locator("summary")).click()
        page.get_by_label("Tags").fill(MARKUP)
        page.get_by_role("button", name="Save notes").click()
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("tbody tr")).to_have_text([re.compile("^neat")])
    again = json.loads(tercel.command("retrain", "neat", "--json").stdout)
    assert (again["model"]["name"], again["model"]["version"]) == ("neat", 2)
    assert again["spec"]["train"]["epochs"] == 2
