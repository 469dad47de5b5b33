"""Injects faults into each stack, and compares every job with an undisturbed run of its spec."""

import random
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import psutil

from benchmarks.common import conclude, hardware, is_small
from benchmarks.reliability.injections import LEASE_SECONDS, Injector
from tercel.client import FINISHED
from testkit.deployments import STACKS, Deployment, deployed
from testkit.environment import scratch
from testkit.tiny_jobs import outcome, tiny_specs

SETTINGS = {
    "TERCEL_LEASE_SECONDS": str(LEASE_SECONDS),
    "TERCEL_CHECKPOINT_SECONDS": "0.7",
    "TERCEL_KEEP_CHECKPOINTS_DAYS": "1",
}
# The small version leaves these, the embedded stack and the other tasks to the recovery tests.
TESTED = ("kill the subprocess", "kill the worker", "freeze the subprocess", "kill the API")


def disturb(
    at: Deployment, specs: dict, faults: list[str], injector: Injector, in_flight: int, rng
) -> dict:
    """Keep jobs in flight while the faults are injected. Returns each job's task by its id."""
    posted, unfinished, tasks = {}, set(), cycle(specs)
    for fault in faults:
        was_injected = False
        while not was_injected:
            unfinished = {job for job in unfinished if at.job(job)["status"] not in FINISHED}
            while len(unfinished) < in_flight:
                task = next(tasks)
                unfinished.add(job_id := at.submit(specs[task]))
                posted[job_id] = task
            time.sleep(rng.uniform(0.2, 2))
            with suppress(psutil.NoSuchProcess):
                was_injected = injector.faults[fault]()
    return posted


def run(stack: str, folder: Path, specs: dict, small: bool) -> dict[str, bool]:
    rng = random.Random(0)
    with deployed(stack, folder, **SETTINGS) as at:
        get, injector = partial(at.call, "GET"), Injector(at, rng)
        undisturbed_ids = {task: at.submit(spec) for task, spec in specs.items()}
        undisturbed = {
            task: outcome(at.wait(job_id)["id"], get) for task, job_id in undisturbed_ids.items()
        }
        kinds = list(injector.faults)
        untested = [kind for kind in kinds if kind not in TESTED]
        faults = untested if small else rng.sample((kinds * 10)[:100], 100)
        posted = disturb(at, specs, faults, injector, 2 if small else 3, rng)
        jobs = [at.wait(job_id) for job_id in posted]
        succeeded = [job for job in jobs if job["status"] == "succeeded"]
        alike = [
            job for job in succeeded if outcome(job["id"], get) == undisturbed[posted[job["id"]]]
        ]
        versions = Counter(v["job_id"] for model in at.items("/models") for v in model["versions"])
        stored = len(at.items("/jobs"))
        time.sleep(2)
        idle = at.runners()
    time.sleep(2)
    for job in jobs:
        if job not in alike:
            print({name: job[name] for name in ("id", "task", "status", "error", "warnings")})
    attempts = sum(job["attempt"] for job in jobs)
    print(f"{stack}: {len(faults)} faults, {len(jobs)} jobs, {attempts} attempts", flush=True)
    return {
        f"{stack}: the faults cost some attempts": attempts > len(jobs),
        f"{stack}: every job succeeds": len(succeeded) == len(jobs),
        f"{stack}: each once": versions == Counter([*posted, *undisturbed_ids.values()])
        and stored == len(versions),
        f"{stack}: with an undisturbed run's weights and history": len(alike) == len(jobs),
        f"{stack}: no process is left behind": not idle and not at.processes(),
    }


def main() -> None:
    small, checks = is_small(__doc__), {}
    with scratch() as folder:
        specs = tiny_specs(folder, steps=60 if small else 200)
        if small:
            specs = {"classification": specs["classification"]}
        for stack in ["production"] if small else STACKS:
            checks |= run(stack, folder, specs, small)
    print(f"On {hardware()}.")
    conclude(checks)


if __name__ == "__main__":
    main()
