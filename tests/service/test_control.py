import signal

import pytest

from tests.support.data import quick_spec
from tests.support.servers import eventually
from tests.support.service import have_ended, past, problem, running_tercel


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
    assert f"stopped at step {stopped['progress']['step']} of" in stopped["ended_early"]["detail"]


def test_a_job_that_was_stopped_and_missed_require_trains_on_when_resumed(tercel, endless):
    def stopped_past(step):
        tercel.until(job_id, past(step))
        tercel.post(f"/jobs/{job_id}/stop").raise_for_status()
        return tercel.wait(job_id)

    job_id = tercel.submit(endless | {"require": {"accuracy": 1}})
    first = stopped_past(0)
    assert (first["status"], first["ended_early"]["code"]) == ("failed", "stopped")
    assert "resume the job" in first["error"]["detail"]
    assert first["progress"]["fraction"] < 0.5
    assert tercel.post(f"/jobs/{job_id}/resume").json()["ended_early"] is None
    step = first["progress"]["step"]
    assert stopped_past(step + 1)["progress"]["step"] > step + 1


@pytest.mark.long
def test_a_job_that_ended_and_missed_require_says_so_and_keeps_its_progress(tercel, colours):
    train = {"epochs": 10**4, "patience": 1}
    first = tercel.run(quick_spec(colours, train=train, require={"accuracy": 1}))
    assert "a resume would take no step" in first["error"]["detail"]
    assert first["ended_early"]["code"] == "early_stopping"
    tercel.post(f"/jobs/{first['id']}/resume").raise_for_status()
    second = tercel.wait(first["id"])
    assert (second["attempt"], second["ended_early"]) == (2, first["ended_early"])
    assert second["progress"]["step"] == first["progress"]["step"] > 0


@pytest.mark.parametrize(
    "ending",
    [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.long)],
    ids=["Ctrl-C", "kill"],
)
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
    assert job["status"] == "queued"
    assert {warning["code"] for warning in job["warnings"]} <= {"no_worker"}
