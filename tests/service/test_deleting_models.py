import pytest
from playwright.sync_api import expect

from tests.support.browser import watched_page
from tests.support.data import quick_spec
from tests.support.service import problem


@pytest.fixture
def imported(tercel, trained):
    """Makes a model whose versions were each the champion in turn, and gives its address."""
    bundle = tercel.get("/models/shared/versions/1/export?format=bundle").content

    def make(name, count):
        for version in range(1, count + 1):
            tercel.post(f"/models/import?name={name}", files={"file": bundle}).raise_for_status()
            tercel.post(f"/models/{name}/promote", json={"version": version}).raise_for_status()
        return f"/models/{name}"

    return make


def stored(tercel):
    return len(list(tercel.home.glob("*/models/*/model.*")))


def test_a_deleted_version_frees_its_files_and_is_passed_over(tercel, imported, colours):
    model, image = imported("thinned", 4), next(colours.rglob("*.png"))
    tercel.predict("thinned@3", image).raise_for_status()
    before = stored(tercel)
    assert problem(tercel.delete(f"{model}/versions/4"), 409) == "version_is_champion"
    assert tercel.command("delete", "thinned@3").returncode == 0
    assert tercel.delete(f"{model}/versions/1").status_code == 204
    assert stored(tercel) == before - 2
    assert "has been deleted" in tercel.predict("thinned@3", image).json()["detail"]
    back = tercel.post(f"{model}/rollback").json()
    assert (back["champion"], back["rollback_to"]) == (2, None)
    tercel.delete(f"{model}/versions/4").raise_for_status()
    bundle = tercel.get(f"{model}/versions/2/export").content
    assert tercel.post("/models/import?name=thinned", files={"file": bundle}).json()["version"] == 5
    assert tercel.predict("thinned", image).json()["model"]["version"] == 2


@pytest.mark.long
def test_a_model_goes_only_when_idle_and_its_jobs_are_not_a_namesakes(
    tercel, imported, colours, endless
):
    own = tercel.succeed(quick_spec(colours, name="passing"))
    scored = tercel.succeed({"kind": "evaluate", "model": "passing", "dataset": endless["dataset"]})
    assert problem(tercel.delete("/models/passing"), 409) == "version_is_champion"
    learner = tercel.submit(endless | {"init_from": "passing"})
    assert problem(tercel.delete("/models/passing?expected_champion=1"), 409) == "model_in_use"
    tercel.post(f"/jobs/{learner}/cancel").raise_for_status()
    tercel.wait(learner)
    assert tercel.command("delete", "passing", "--expected-champion", 1).returncode == 0
    assert problem(tercel.get("/models/passing"), 404) == "model_not_found"

    model = imported("passing", 1)
    assert [row["previous"] for row in tercel.items(f"{model}/history")] == [None]
    own, scored, learner = (tercel.job(each) for each in (own["id"], scored["id"], learner))
    assert (own["model"], scored["model"]["version"]) == (None, None)
    assert learner["spec"]["init_from"] == own["id"]
    assert own["warnings"][-1]["code"] == "version_deleted"
    assert problem(tercel.predict(own["id"], next(colours.rglob("*.png"))), 409) == "no_checkpoint"


def test_the_page_deletes_a_version_and_then_the_model(tercel, imported):
    model = imported("clicked-away", 3)
    with watched_page(tercel.url, viewport={"width": 420, "height": 800}) as (page, complaints):
        page.goto(f"/#{model}")
        buttons = page.get_by_role("button", name="Delete")
        expect(buttons).to_have_count(3)
        buttons.nth(1).click()
        expect(buttons).to_have_count(2)
        assert [row["version"] for row in tercel.get(model).json()["versions"]] == [1, 3]
        expect(page.get_by_label("Before")).to_have_value("1")
        buttons.first.click()
        expect(page.get_by_role("heading", name="Models", exact=True)).to_be_visible()
        # Imported versions cannot be compared, and the page may read on for a moment.
        complaints[:] = [text for text in complaints if "404" not in text and "409" not in text]
    assert tercel.get(model).status_code == 404
