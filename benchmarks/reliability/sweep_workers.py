"""How many more trials two workers run than one, and what kills do to a sweep's record."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from benchmarks.common import conclude, hardware
from testkit.deployments import Deployment, deployed
from testkit.environment import scratch
from testkit.tiny_jobs import tiny_spec

MINUTES, STEPS = 2, 40
SPACE = {"train.lr": {"low": 1e-4, "high": 1e-2, "log": True}}


def sweep_of(spec: dict, **search: float) -> dict:
    return spec | {"kind": "sweep", "search": {"space": SPACE, "prune": False, **search}}


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.5)


def pin_workers(at: Deployment) -> None:
    """Each worker gets one core, which the processes that it starts inherit."""
    workers = at.processes("tercel_worker")
    for core, main in zip(sorted(os.sched_getaffinity(0)), workers, strict=False):
        for thread in (t for p in (main, *main.children(recursive=True)) for t in p.threads()):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, {core})


def whole_trials(at: Deployment, spec: dict, workers: int) -> int:
    """Those that took all their steps within the budget."""
    at.wait(at.submit(spec))  # Until then, the workers are still loading torch.
    pin_workers(at)
    job_id = at.submit(sweep_of(spec, max_minutes=MINUTES))
    while not at.job(job_id)["finished_at"]:
        time.sleep(3)  # Asking often would take time from the workers.
    trials = at.items("/jobs", parent=job_id)
    seconds = [trial["seconds"] for trial in at.items(f"/jobs/{job_id}/trials")]
    print(f"With {workers} at work, the trials take {[round(each) for each in seconds]} s")
    return sum(t["status"] == "succeeded" and t["progress"]["step"] == STEPS for t in trials)


def survives_kills(at: Deployment, spec: dict, count: int = 10) -> dict[str, bool]:
    job_id = at.submit(sweep_of(spec, trials=count))

    def trials(status: str) -> list[dict]:
        return [t for t in at.items(f"/jobs/{job_id}/trials") if t["status"] == status]

    for done, name in enumerate(("worker-1", "api", "redis", "worker-2")):
        until(lambda n=done: len(trials("succeeded")) >= 2 * n and len(trials("running")) == 2)
        at.composition.containers[name].process.kill()
    job, children = at.wait(job_id), at.items("/jobs", parent=job_id)
    steps = [[row["step"] for row in at.items(f"/jobs/{c['id']}/metrics")] for c in children]
    print(f"After the kills, the trials' attempts are {[c['attempt'] for c in children[::-1]]}")
    return {
        "the sweep succeeds": job["status"] == "succeeded",
        "each trial succeeded once": [t["number"] for t in trials("succeeded")] == [*range(count)],
        "a killed trial was resumed": any(child["attempt"] > 1 for child in children),
        "no trial's history has a gap or a repeat": all(each == steps[0] for each in steps),
    }


def main() -> None:
    with scratch() as data:
        spec = tiny_spec("classification", data, STEPS, image_size=192, batch_size=16)
        spec["train"] |= {"epochs": STEPS // 2, "max_steps_per_epoch": 2, "eval_interval": 10}
        # Embedded, as the production stack's servers would take their time from the second core.
        counts = {}
        for workers in (2, 1):
            with deployed("embedded", data, workers) as at:
                counts[workers] = whole_trials(at, spec, workers)
        print(f"On {hardware()}, in {MINUTES} minutes: {counts[1]} trials by one worker, and")
        print(f"{counts[2]} by two, which is x{counts[2] / counts[1]:.2f}", flush=True)
        with deployed("production", data, TERCEL_LEASE_SECONDS="8") as at:
            checks = survives_kills(at, spec)
    conclude({"two workers run 1.7 times as many trials": counts[2] >= 1.7 * counts[1]} | checks)


if __name__ == "__main__":
    main()
