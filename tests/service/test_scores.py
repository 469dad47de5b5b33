"""Every score says what was scored, and on what."""

import shutil

import pytest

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
    assert "changed with version 2, 3" in warning["detail"]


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
    assert (found["scored_on"], found["evaluations"]) == ("revised", [job["id"] for job in jobs])
    assert (found["samples"], warnings["left_out_trained_on"]["count"]) == (18 + 15, 48)
    assert compared(tercel, "brought", on=jobs[0]["id"])[0] == found
    assert problem(tercel.get(f"/models/brought/compare?on={versions[0]['id']}"), 422)

    def listed(**wanted):
        return [job["id"] for job in tercel.items("/jobs", kind="evaluate", **wanted)]

    newest_first = found["evaluations"][::-1]
    assert listed(model="brought") == listed(dataset=versions[1]["dataset_id"]) == newest_first
    assert listed(model="revised") == []


def test_an_evaluation_of_one_classs_folder_names_its_version_and_data(tercel, trained, colours):
    job = evaluate(tercel, "shared", colours / "test/red")
    assert (job["model"]["version"], job["dataset_name"]) == (1, "red")
    assert job["metrics"]["all"]["per_class"]["red"]["support"] == 5
    assert "shared@1 on red" in tercel.command("models", "shared").stdout
