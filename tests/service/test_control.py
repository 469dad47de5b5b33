import signal

import pytest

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
    assert job["status"] == "queued"
    assert {warning["code"] for warning in job["warnings"]} <= {"no_worker"}
