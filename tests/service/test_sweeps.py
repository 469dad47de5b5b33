"""Sweeps and folds, with real trials."""

import json
import statistics

import pytest
from playwright.sync_api import expect

from tercel_core.spec.tasks import schemas
from testkit.tiny_jobs import tiny_spec
from tests.support.browser import watched_page
from tests.support.data import quick_spec
from tests.support.servers import eventually
from tests.support.service import problem, running_tercel


@pytest.fixture(scope="module")
def sweep(tercel, colours):
    """Its first trial learns next to nothing."""
    space = {"train.lr": {"choices": [3e-3]}, "train.optimizer": {"choices": ["adamw"]}}
    spec = quick_spec(colours, train={"lr": 1e-5}, name="swept")
    return tercel.succeed(spec | {"kind": "sweep", "search": {"space": space}})


def test_only_the_winner_is_tested_and_published(tercel, sweep, colours):
    defaults, winner = trials = tercel.items(f"/jobs/{sweep['id']}/trials")
    assert [(t["number"], t["status"]) for t in trials] == [(0, "succeeded"), (1, "succeeded")]
    assert (defaults["params"], winner["params"]["train.lr"]) == ({}, 3e-3)
    assert sweep["metrics"]["val"]["accuracy"] == winner["value"] > defaults["value"]
    assert tercel.job(winner["job_id"])["candidates"][0]["latency_ms"] > 0
    assert (sweep["spec"]["train"]["lr"], sweep["sweep"]["leader"]) == (3e-3, 1)
    low, high = sweep["metrics"]["test"]["intervals"]["accuracy"]
    assert low <= sweep["metrics"]["test"]["accuracy"] <= high
    assert [v["job_id"] for v in tercel.get("/models/swept").json()["versions"]] == [sweep["id"]]
    answer = tercel.predict("swept", colours / "test/red/0.png").json()
    assert answer["predictions"][0]["label"] == "red"
    children = tercel.items("/jobs", parent=sweep["id"])
    assert [(c["metrics"]["test"], c["review"], c["model"]) for c in children] == [(None,) * 3] * 2
    assert not any(job["parent_id"] for job in tercel.items("/jobs"))
    own, winners = (tercel.items(f"/jobs/{job}/metrics") for job in (sweep["id"], winner["job_id"]))
    assert [row["values"] for row in own] == [row["values"] for row in winners]
    assert problem(tercel.delete(f"/jobs/{winner['job_id']}"), 409) == "job_has_parent"


def test_the_command_and_the_page_show_its_trials(tercel, sweep):
    printed = tercel.command("jobs", sweep["id"]).stdout
    assert all(words in printed for words in ("the defaults", "train.lr=0.003", "95% interval"))
    with watched_page(tercel.url) as (page, _):
        page.goto(f"/#/jobs/{sweep['id']}")
        expect(page.get_by_role("row", name="Winner")).to_contain_text("train.lr 0.003")
        expect(page.get_by_text("95% interval")).to_be_visible()
        page.get_by_role("link", name="Trial 0").click()
        expect(page.get_by_role("link", name="part of job")).to_be_visible()


def test_a_retrain_takes_the_winners_settings_and_does_not_search(tercel, sweep):
    job = tercel.post(f"/jobs/{sweep['id']}/retrain").json()
    tercel.post(f"/jobs/{job['id']}/cancel")
    assert (job["kind"], job["spec"]["train"]["lr"]) == ("train", 3e-3)


def test_a_sweep_on_unreadable_data_fails_once_with_that_cause(tercel, root):
    (folder := root / "nothing to sweep").mkdir()
    ended = tercel.command("sweep", folder, "--trials", 5, "--json")
    job = json.loads(ended.stdout)
    assert (job["status"], job["error"]["code"]) == ("failed", "empty_dataset")
    assert len(tercel.items(f"/jobs/{job['id']}/trials")) == 1


@pytest.mark.long
def test_folds_test_each_sample_once_and_leave_the_test_split_alone(tercel, colours):
    job = tercel.succeed(quick_spec(colours, name="folded", folds=2, train={"epochs": 2}))
    folds = tercel.items("/jobs", parent=job["id"])[::-1]
    tested = [
        s["sample"] for f in folds for s in tercel.items(f"/jobs/{f['id']}/samples", split="test")
    ]
    samples = tercel.items(f"/jobs/{job['id']}/samples")
    assert sorted(tested) == sorted(s["sample"] for s in samples if s["split"] != "test")
    scores = [fold["metrics"]["test"]["accuracy"] for fold in folds]
    expected = {"mean": statistics.mean(scores), "std": statistics.stdev(scores), "folds": scores}
    assert job["cross_validation"]["accuracy"] == expected
    assert job["model"]["version"] == 1
    with watched_page(tercel.url) as (page, _):
        page.goto(f"/#/jobs/{job['id']}")
        expect(page.get_by_role("row", name="Accuracy").first).to_contain_text(f"{scores[0]:.3f}")


@pytest.mark.long
@pytest.mark.parametrize("task", schemas())
def test_every_task_has_a_space_and_folds(tercel, root, task):
    spec = tiny_spec(task, root / "swept tasks", 10) | {"name": f"swept-{task}"}
    del spec["train"]["batch_size"]
    if task == "anomaly":
        del spec["train"]["image_size"]
    job = tercel.succeed(spec | {"kind": "sweep", "search": {"trials": 3, "prune": False}})
    trials = tercel.items(f"/jobs/{job['id']}/trials")
    assert [(t["status"], t["error"]) for t in trials] == [("succeeded", None)] * 3
    assert job["best"]["value"] == trials[job["sweep"]["leader"]]["value"]
    assert tercel.succeed(spec | {"folds": 2})["cross_validation"]


@pytest.mark.long
def test_it_survives_kills_a_cancel_and_a_stop(tmp_path, root, colours):
    settings = {"TERCEL_LEASE_SECONDS": "4", "TERCEL_CHECKPOINT_SECONDS": "0.2"}
    spec = quick_spec(colours, train={"epochs": 40}) | {"kind": "sweep", "search": {"trials": 99}}
    with running_tercel(tmp_path, root, "--workers=2", **settings) as tercel:
        job_id = tercel.submit(spec)

        def trials(status):
            return [t for t in tercel.items(f"/jobs/{job_id}/trials") if t["status"] == status]

        eventually(lambda: len(trials("running")) == 2 == len(tercel.runners()))
        first, second = tercel.runners()
        first.kill()
        second.parents()[1].kill()
        eventually(lambda: len(trials("succeeded")) >= 2)
        tercel.post(f"/jobs/{job_id}/cancel")
        assert tercel.wait(job_id)["status"] == "cancelled"
        assert not trials("running") + trials("queued")
        tercel.post(f"/jobs/{job_id}/resume")
        tercel.until(job_id, lambda job: job["status"] == "running")
        tercel.post(f"/jobs/{job_id}/stop").raise_for_status()
        job, every = tercel.wait(job_id), tercel.items(f"/jobs/{job_id}/trials")
        assert (job["status"], job["model"]["version"]) == ("succeeded", 1)
        assert [trial["number"] for trial in every] == list(range(len(every)))
        assert {trial["status"] for trial in every} <= {"succeeded", "pruned"}
