import signal

import pytest
from safetensors.torch import load

from tests.support.data import quick_spec
from tests.support.runs import same_weights
from tests.support.servers import eventually
from tests.support.service import have_ended, problem, running_tercel


def past(step):
    return lambda job: job["status"] == "running" and job["progress"]["step"] > step


def test_a_running_job_serves_and_can_be_cancelled_resumed_and_stopped(tercel, colours, endless):
    job_id, waiting = tercel.submit(endless), tercel.submit(endless)
    running = tercel.until(job_id, lambda job: job["best"] and job["progress"]["eta_seconds"])
    served = tercel.predict(job_id, colours / "test/red/0.png").json()["model"]
    assert (served["job_id"], served["version"]) == (job_id, None)
    assert running["progress"]["images_per_second"] > 0
    assert problem(tercel.predict(waiting, colours / "test/red/0.png"), 409) == "no_checkpoint"
    assert problem(tercel.delete(f"/jobs/{job_id}"), 409) == "job_not_finished"

    assert tercel.post(f"/jobs/{waiting}/cancel").json()["status"] == "cancelled"
    assert tercel.post(f"/jobs/{job_id}/cancel").json()["status"] == "cancelling"
    cancelled = tercel.wait(job_id)
    assert (cancelled["status"], cancelled["model"]) == ("cancelled", None)

    tercel.post(f"/jobs/{job_id}/resume").raise_for_status()
    tercel.until(job_id, past(cancelled["progress"]["step"]))
    tercel.post(f"/jobs/{job_id}/stop").raise_for_status()
    stopped = tercel.wait(job_id)
    assert (stopped["status"], stopped["attempt"], stopped["model"]["version"]) == (
        "succeeded",
        2,
        1,
    )
    assert all(tercel.get(case["image_url"]).is_success for case in stopped["bad_cases"])
    assert tercel.job(waiting)["attempt"] == 0


def test_a_killed_job_resumes_to_its_twins_weights_and_history(tercel, colours):
    spec = quick_spec(colours, name="twins", train={"epochs": 60, "monitor": "macro_f1"})
    twin = tercel.succeed(spec)
    job_id = tercel.submit(spec)
    tercel.until(job_id, past(60))
    (runner,) = tercel.descendants("tercel_worker.runner")
    runner.kill()
    job = tercel.wait(job_id)
    assert (job["status"], job["attempt"]) == ("succeeded", 2)
    assert "resumed at step" in tercel.get(f"/jobs/{job_id}/logs").text

    def history(job):
        return [(row["step"], row["values"]) for row in tercel.items(f"/jobs/{job['id']}/metrics")]

    def weights(job):
        files = tercel.items(f"/jobs/{job['id']}/artifacts")
        (url,) = [file["url"] for file in files if file["name"].endswith(".safetensors")]
        return load(tercel.get(url).content)

    assert history(job) == history(twin)
    assert same_weights(weights(job), weights(twin))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_ending_the_service_ends_every_process_and_hands_the_job_back(
    tmp_path, root, endless, ending
):
    with running_tercel(tmp_path, root) as first:
        job_id = first.submit(endless)
        first.until(job_id, past(0))
        processes = first.descendants()
        first.process.send_signal(ending)
        assert first.process.wait(60) == (0 if ending == signal.SIGINT else -ending)
        eventually(lambda: have_ended(processes))
    with running_tercel(tmp_path, root, "--workers=0") as second:
        job = second.job(job_id)
    assert (job["status"], job["warnings"]) == ("queued", [])


def test_a_killed_worker_is_replaced_and_its_job_goes_on(tmp_path, root, endless):
    with running_tercel(tmp_path, root, TERCEL_LEASE_SECONDS="4") as tercel:
        job_id = tercel.submit(endless)
        tercel.until(job_id, past(0))
        (runner,) = tercel.descendants("tercel_worker.runner")
        runner.parent().kill()
        job = tercel.until(job_id, lambda job: job["attempt"] == 2)
        assert job["warnings"][0]["code"] == "attempt_crashed"
        assert have_ended([runner])
