import random

import pytest

from testkit.tiny_jobs import outcome, tiny_specs
from tests.support.servers import eventually
from tests.support.service import have_ended, past, running_tercel

TASKS = ("classification", "segmentation", "detection")


@pytest.fixture(scope="module")
def specs(root):
    return tiny_specs(root / "recovery", steps=120)


@pytest.fixture(scope="module")
def touchy(tmp_path_factory, root):
    settings = {"TERCEL_LEASE_SECONDS": "4", "TERCEL_CHECKPOINT_SECONDS": "0.2"}
    with running_tercel(tmp_path_factory.mktemp("home"), root, **settings) as service:
        yield service


def runner_of(tercel):
    (runner,) = tercel.runners()
    return runner


@pytest.mark.parametrize("task", TASKS)
def test_a_killed_job_resumes_to_its_twins_weights_and_history(touchy, specs, task):
    twin, job_id = touchy.succeed(specs[task]), touchy.submit(specs[task])
    touchy.until(job_id, past(0))
    runner, step = runner_of(touchy), random.Random(task).randrange(20, 70)
    eventually(lambda: any(row["step"] >= step for row in touchy.items(f"/jobs/{job_id}/metrics")))
    runner.kill()
    job = touchy.wait(job_id)
    assert (job["status"], job["attempt"]) == ("succeeded", 2)
    assert "resumed at step" in touchy.get(f"/jobs/{job_id}/logs").text
    assert outcome(job_id, touchy.get) == outcome(twin["id"], touchy.get)
    assert touchy.get(f"/jobs/{job_id}/artifacts/attempt-1/samples.jsonl").is_success


@pytest.mark.parametrize(
    ("generations_up", "blow", "reason"),
    [(0, "suspend", "frozen"), (1, "kill", "signal"), (2, "kill", "stopped answering")],
    ids=["frozen job", "killed spawner", "killed worker"],
)
def test_a_job_outlives_each_of_its_processes(touchy, endless, generations_up, blow, reason):
    job_id = touchy.submit(endless)
    touchy.until(job_id, past(0))
    runner = runner_of(touchy)
    getattr([runner, *runner.parents()][generations_up], blow)()
    job = touchy.until(job_id, lambda job: job["attempt"] == 2 and past(0)(job))
    touchy.post(f"/jobs/{job_id}/cancel")
    assert reason in job["warnings"][0]["detail"]
    assert have_ended([runner])
    assert touchy.wait(job_id)["status"] == "cancelled"


def test_a_killed_rank_leads_to_a_resume(touchy, specs):
    train = {**specs["classification"]["train"], "devices": 2, "epochs": 10**5, "warmup": 0}
    job_id = touchy.submit({**specs["classification"], "train": train})
    step = touchy.until(job_id, past(30))["progress"]["step"]
    ranks = touchy.descendants("tercel_core.pipeline.distributed.rank")
    assert len(ranks) == 2
    max(ranks, key=lambda rank: rank.cmdline()[-1]).kill()
    job = touchy.until(job_id, lambda job: job["attempt"] == 2 and past(step + 30)(job))
    assert "ranks died" in job["warnings"][-1]["detail"]
    assert have_ended(ranks)
    touchy.post(f"/jobs/{job_id}/stop")
    assert touchy.wait(job_id)["status"] == "succeeded"
    steps = [r["step"] for r in touchy.items(f"/jobs/{job_id}/metrics") if r["split"] == "train"]
    assert steps[:-1] == sorted(set(steps[:-1]))
    assert set(range(10, steps[-1], 10)) <= set(steps)


def test_a_job_that_only_crashes_fails_with_its_logs_tail(touchy, root):
    folder = root / "slow"
    spec = tiny_specs(folder, steps=10**6)["classification"]
    spec["train"] |= {"batch_size": 4096, "accumulation": 4096}  # No step ends in time.
    job_id = touchy.submit(spec)
    for attempt in (1, 2, 3):
        touchy.until(job_id, lambda j, n=attempt: j["attempt"] == n and past(-1)(j))
        runner_of(touchy).kill()
    error = touchy.wait(job_id)["error"]
    assert error["code"] == "crashed"
    assert error["detail"].rstrip().endswith("phase: training")
