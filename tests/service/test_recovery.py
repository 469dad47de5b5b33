from contextlib import suppress

import httpx
import pytest

from testkit.tiny_jobs import outcome, tiny_specs
from tests.support.servers import eventually
from tests.support.service import have_ended, past, running_tercel

TASKS = ("classification", "segmentation", "detection")


@pytest.fixture(scope="module")
def specs(root):
    return tiny_specs(root / "recovery", steps=70)


@pytest.fixture(scope="module")
def service(tmp_path_factory, root):
    """With a short lease, so that a lost job is noticed within seconds."""
    settings = {"TERCEL_LEASE_SECONDS": "4", "TERCEL_CHECKPOINT_SECONDS": "0.2"}
    settings["TERCEL_KEEP_CHECKPOINTS_DAYS"] = "1"  # Finished jobs' last weights are compared.
    with running_tercel(tmp_path_factory.mktemp("home"), root, **settings) as running:
        yield running


def runner_of(tercel):
    (runner,) = tercel.runners()
    return runner


@pytest.mark.parametrize(
    "task", [TASKS[0], *(pytest.param(task, marks=pytest.mark.long) for task in TASKS[1:])]
)
def test_a_killed_job_resumes_to_an_undisturbed_runs_weights_and_history(service, specs, task):
    undisturbed, job_id = service.succeed(specs[task]), service.submit(specs[task])
    service.until(job_id, past(0))
    runner = runner_of(service)
    eventually(lambda: any(row["step"] >= 20 for row in service.items(f"/jobs/{job_id}/metrics")))
    runner.kill()
    job = service.wait(job_id)
    assert (job["status"], job["attempt"]) == ("succeeded", 2)
    assert "resumed at step" in service.get(f"/jobs/{job_id}/logs").text
    assert outcome(job_id, service.get) == outcome(undisturbed["id"], service.get)
    assert service.get(f"/jobs/{job_id}/artifacts/attempt-1/samples.jsonl").is_success


@pytest.mark.parametrize(
    ("generations_up", "action", "reason"),
    [(0, "suspend", "frozen"), (1, "kill", "signal"), (2, "kill", "stopped answering")],
    ids=["frozen job", "killed spawner", "killed worker"],
)
def test_a_job_outlives_each_of_its_processes(service, endless, generations_up, action, reason):
    job_id = service.submit(endless)
    service.until(job_id, past(0))
    runner = runner_of(service)
    getattr([runner, *runner.parents()][generations_up], action)()
    job = service.until(job_id, lambda job: job["attempt"] == 2 and past(0)(job))
    service.post(f"/jobs/{job_id}/cancel")
    assert reason in job["warnings"][0]["detail"]
    assert have_ended([runner])
    assert service.wait(job_id)["status"] == "cancelled"


def test_a_job_trains_on_while_a_killed_api_is_replaced(service, endless):
    def is_back():
        with suppress(httpx.TransportError):
            return have_ended([api]) and service.get("/readyz").is_success

    job_id = service.submit(endless)
    service.until(job_id, past(0))
    (api,) = service.descendants("tercel_api")
    api.kill()
    eventually(is_back)
    job = service.until(job_id, past(service.job(job_id)["progress"]["step"]))
    service.post(f"/jobs/{job_id}/cancel")
    assert (job["attempt"], service.wait(job_id)["status"]) == (1, "cancelled")


@pytest.mark.long
def test_a_killed_rank_leads_to_a_resume(service, specs):
    train = {**specs["classification"]["train"], "devices": 2, "epochs": 10**5, "warmup": 0}
    job_id = service.submit({**specs["classification"], "train": train})
    step = service.until(job_id, past(30))["progress"]["step"]
    ranks = service.descendants("tercel_core.pipeline.distributed.rank")
    assert len(ranks) == 2
    max(ranks, key=lambda rank: rank.cmdline()[-1]).kill()
    job = service.until(job_id, lambda job: job["attempt"] == 2 and past(step + 30)(job))
    service.post(f"/jobs/{job_id}/stop")
    assert any("ranks died" in warning["detail"] for warning in job["warnings"])
    assert have_ended(ranks)
    assert service.wait(job_id)["status"] == "succeeded"
    steps = [r["step"] for r in service.items(f"/jobs/{job_id}/metrics") if r["split"] == "train"]
    assert steps[:-1] == sorted(set(steps[:-1]))
    assert set(range(10, steps[-1], 10)) <= set(steps)


def test_a_job_that_only_crashes_fails_with_its_logs_tail(service, root):
    folder = root / "slow"
    spec = tiny_specs(folder, steps=10**6)["classification"]
    spec["train"] |= {"batch_size": 4096, "accumulation": 4096}  # No step ends in time.
    job_id = service.submit(spec)
    for attempt in (1, 2, 3):
        service.until(job_id, lambda j, n=attempt: j["attempt"] == n and past(-1)(j))
        runner_of(service).kill()
    error = service.wait(job_id)["error"]
    assert error["code"] == "crashed"
    assert error["detail"].rstrip().endswith("phase: training")
