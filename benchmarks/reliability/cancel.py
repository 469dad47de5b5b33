"""How long a cancel takes in each phase, until the job says so and its process is gone."""

import time

from benchmarks.common import conclude, hardware, is_small, real_data
from testkit.deployments import Deployment, deployed
from testkit.environment import scratch
from testkit.tiny_jobs import tiny_specs

PHASES = ("starting", "checking", "caching", "fitting_head", "training", "validating", "verifying",
          "exporting", "scoring", "reviewing")  # fmt: skip
LIMIT_SECONDS = 5


def cancel_in(at: Deployment, job_id: str, phase: str, frozen_worker: bool = False) -> float:
    while (job := at.job(job_id))["progress"]["phase"] != phase:
        assert job["status"] in ("queued", "running"), f"{phase} was missed: {job['error']}"
        time.sleep(0.02)
    if frozen_worker:
        with at.service.database.write() as session:  # So that it is not caught holding the lock.
            session.connection()
            at.processes("tercel_worker")[0].suspend()
    began = time.monotonic()
    at.call("POST", f"/jobs/{job_id}/cancel")
    while at.job(job_id)["status"] != "cancelled" or at.runners():
        time.sleep(0.02)
    seconds = time.monotonic() - began
    at.processes("tercel_worker")[0].resume()
    return seconds


def main() -> None:
    small = is_small(__doc__)
    with scratch() as folder:
        endless = tiny_specs(folder, steps=10**6)["classification"]
        data = folder if small else real_data("plantvillage-potato")
        real = {"dataset": {"path": str(data)}, "train": {"epochs": 1, "max_steps_per_epoch": 10}}
        with deployed("embedded", data, workers=1) as at:
            job_id, seconds = at.submit(endless if small else real), {}
            for phase in ("training",) if small else PHASES:
                if phase == "training":
                    seconds["a frozen worker"] = cancel_in(at, job_id, phase, frozen_worker=True)
                    at.call("POST", f"/jobs/{job_id}/resume")
                seconds[phase] = cancel_in(at, job_id, phase)
                at.call("POST", f"/jobs/{job_id}/resume")
            if small:
                at.call("POST", f"/jobs/{job_id}/cancel")
            ended = at.wait(job_id)["status"]
    print(f"On {hardware()}:", ", ".join(f"{phase} {s:.1f} s" for phase, s in seconds.items()))
    timed = {f"each takes under {LIMIT_SECONDS} s": max(seconds.values()) < LIMIT_SECONDS}
    conclude(
        {"it ends": ended == "cancelled"}
        if small
        else {"it then succeeds": ended == "succeeded", **timed}
    )


if __name__ == "__main__":
    main()
