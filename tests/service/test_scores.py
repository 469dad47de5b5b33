"""Every score says what was scored, and on what."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.browser import watched_page
from tests.support.data import paint_classes, quick_spec
from tests.support.service import problem

RELABELLED = "val/blue/really red.png"


@pytest.fixture(scope="module")
def folder(root, colours):
    return shutil.copytree(colours, root / "revised")


@pytest.fixture(scope="module")
def versions(tercel, folder):
    """The second is retrained on a corrected validation label, and the third on a new class."""

    def retrained(job):
        return tercel.wait(tercel.post(f"/jobs/{job['id']}/retrain").json()["id"])

    first = tercel.succeed(quick_spec(folder, train={"epochs": 10}))
    dataset = tercel.post(f"/jobs/{first['id']}/dataset").json()["id"]
    decision = {"sample": RELABELLED, "action": "relabel", "label": "red"}
    tercel.post(f"/datasets/{dataset}/corrections", json=decision).raise_for_status()
    second = retrained(first)
    for seed, (split, count) in enumerate({"train": 16, "val": 4}.items()):
        paint_classes(folder / split, count, ["grey"], seed)
    return first, second, retrained(second)


def compared(tercel, name, **query):
    found = tercel.get(f"/models/{name}/compare", params=query).json()
    return found, {warning["code"]: warning for warning in found["warnings"]}


def evaluate(tercel, model, folder, **fields):
    spec = {"kind": "evaluate", "model": model, "dataset": {"path": str(folder)}, **fields}
    return tercel.succeed(spec)


def test_a_comparison_says_why_a_score_is_not_the_versions_own(tercel, versions):
    found, warnings = compared(tercel, "revised", a=1, b=2)
    own = versions[0]["metrics"]["val"]["accuracy"]
    assert found["a"] == pytest.approx(own + 1 / 18)
    assert list(warnings) == ["own_score_differs"]
    for words in (f"{found['a']:.3f} here", f"was {own:.3f}", "1 relabelled"):
        assert words in warnings["own_score_differs"]["detail"]
    (warning,) = tercel.get("/models/revised").json()["warnings"]
    assert "changed with versions 2, 3" in warning["detail"]


def test_a_retrain_learns_a_new_class_and_is_not_promoted(versions):
    assert "grey" in versions[2]["classes"]
    assert not versions[2]["model"]["promotion"]["promoted"]


def test_a_comparison_names_what_it_leaves_out(tercel, versions):
    found, warnings = compared(tercel, "revised", a=1, b=3)
    assert found["samples"] == 17
    assert warnings["left_out_relabelled"]["samples"] == [RELABELLED]
    assert warnings["left_out_classes"]["samples"] == [f"val/grey/{n}.png" for n in range(4)]
    assert "lacks: grey" in warnings["classes_differ"]["detail"]
    assert RELABELLED in tercel.command("compare", "revised", 1, 3).stdout


def test_imported_versions_are_compared_once_both_are_evaluated(tercel, versions, folder):
    for number in (1, 2):
        bundle = tercel.get(f"/models/revised/versions/{number}/export").content
        tercel.post("/models/import?name=brought", content=bundle).raise_for_status()
    refusal = tercel.get("/models/brought/compare")
    assert problem(refusal, 409) == "not_comparable"
    assert "Evaluate both" in refusal.json()["detail"]

    jobs = [evaluate(tercel, f"brought@{number}", folder, split="all") for number in (1, 2)]
    found, warnings = compared(tercel, "brought")
    assert found["scored_on"] == "evaluations on revised"
    assert found["evaluations"] == [job["id"] for job in jobs]
    assert (found["samples"], warnings["left_out_trained_on"]["count"]) == (18 + 15, 48)
    assert compared(tercel, "brought", on=jobs[0]["id"])[0] == found
    assert problem(tercel.get(f"/models/brought/compare?on={versions[0]['id']}"), 422)

    def listed(**wanted):
        return [job["id"] for job in tercel.items("/jobs", kind="evaluate", **wanted)]

    newest_first = found["evaluations"][::-1]
    assert listed(model="brought") == listed(dataset=versions[1]["dataset_id"]) == newest_first
    assert listed(model="revised") == []
    assert re.search(
        r"unseen: accuracy .* on 33 samples", tercel.command("jobs", jobs[0]["id"]).stdout
    )


def test_an_evaluation_of_one_classs_folder_names_its_version_and_data(tercel, trained, colours):
    job = evaluate(tercel, "shared", colours / "test/red")
    assert (job["model"]["version"], job["dataset_name"]) == (1, "red")
    assert job["metrics"]["all"]["per_class"]["red"]["support"] == 5
    assert "shared@1 on red" in tercel.command("models", "shared").stdout


def test_the_model_page_explains_its_comparison_and_starts_evaluations(tercel, versions, root):
    lone = paint_classes(root / "only red", 4, ["red"])
    dataset = tercel.post("/datasets", json={"path": str(lone)}).json()["id"]
    with watched_page(tercel.url) as (page, _):

        def evaluated(version, split, words):
            page.get_by_label("Version to score").select_option(version)
            page.get_by_role("combobox", name=re.compile("^Split(?! auto)")).select_option(split)
            page.get_by_role("button", name="Evaluate").dblclick()
            expect(page.get_by_text(f"Evaluation of {version} on {words}")).to_be_visible()
            expect(page.locator("h1 + .badge")).to_have_text("Succeeded")

        page.goto("/#/models/revised?a=1&b=2")
        expect(page.get_by_text("the data changed with versions 2, 3")).to_be_visible()
        expect(page.get_by_text("samples and labels: 1 relabelled")).to_be_visible()
        page.get_by_role("textbox", name="Path").fill(str(root / "revised"))
        evaluated("revised@3", "train", "the training split of revised")
        expect(page.get_by_text("Without the 64 that it was trained on")).to_be_visible()
        page.goto(f"/#/datasets/{dataset}")
        evaluated("revised@1", "all", "only red")
        page.go_back()
        expect(page.get_by_role("link", name="revised@1 on only red")).to_have_count(1)
        page.goto("/#/models/revised")
        expect(page.get_by_role("row", name="revised@1 on only red")).to_contain_text("4 samples")
        row = page.get_by_role("row", name="revised@3 on the training split")
        expect(row).to_contain_text("All were trained on")


def test_an_overlay_shows_each_runs_best_and_the_settings_that_differ(tercel, versions):
    jobs = versions[0], versions[2]

    def with_a_poor_end(route):
        answer = route.fetch().json()
        last = answer["items"][-1]
        answer["items"].append(last | {"step": last["step"] + 1, "values": {"accuracy": 0.125}})
        route.fulfill(json=answer)

    with watched_page(tercel.url) as (page, _):
        page.route("/jobs/*/metrics?*", with_a_poor_end)
        page.goto(f"/#/curves?jobs={','.join(job['id'] for job in jobs)}")
        bests = [f"{job['metrics']['val']['accuracy']:.3f}" for job in jobs]
        expect(page.locator(".legend").first.locator("strong")).to_have_text(bests)
        expect(page.locator("td.number > strong")).to_have_text(bests)
        expect(page.locator("circle.best")).to_have_count(2)
        expect(page.get_by_role("row", name="samples.train")).to_contain_text("4864")
        expect(page.get_by_role("row", name="train.lr")).to_have_count(0)
        expect(page.get_by_text("Their data differs")).to_be_visible()
