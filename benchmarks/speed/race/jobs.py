"""Tercel as a contender: through POST /jobs, and as the bare loop."""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import psutil

from benchmarks import common
from benchmarks.speed.race.loops import Plan, Trace
from tercel_core.context import RunContext
from tercel_core.errors import Interrupted
from tercel_core.runs.train import train

# Rarely, as each look takes a core from the job that is being timed.
LOOK_SECONDS = 3


def posted(spec: dict, metric: str, plan: Plan) -> Trace:
    """On a service with cold caches. The job is cancelled once it has done what the plan asks."""
    spec = spec | {"train": spec.get("train", {}) | {"seed": plan.seed}}
    with common.fresh_stack(Path(spec["dataset"]["path"])) as stack:
        client, trace = stack.client, Trace()
        with common.peak_memory(lambda: _runners(stack.process), LOOK_SECONDS) as peak:
            began, job_id = time.time(), client.submit(spec)["id"]
            for job in client.watch(job_id, LOOK_SECONDS):
                reached = ((job["metrics"]["val"] or {}).get(metric) or 0) >= plan.target
                if job["status"] == "running" and (reached or job["progress"]["step"] > plan.steps):
                    client.control(job_id, "cancel")
        assert job["status"] != "failed", job["error"]
        for row in client.metrics(job_id):
            at = datetime.fromisoformat(row["time"]).timestamp() - began
            if row["split"] == "val":
                trace.validations.append((at, row["values"][metric] or 0))
            else:
                trace.steps[row["step"]] = at
    trace.waited, trace.peak_gb = job["progress"]["data_wait"], peak[0] / 1e9
    return trace


def bare(spec: dict, plan: Plan) -> Trace:
    began, trace = time.monotonic(), Trace()

    def on_event(event) -> None:
        if event.type == "metrics" and event.split == "train":
            trace.steps[event.step] = time.monotonic() - began
            if event.step >= plan.steps:
                raise Interrupted

    with common.scratch() as output, suppress(Interrupted):
        train(spec, context := RunContext(output, on_event, exports=False))
    trace.waited = context.progress.data_wait
    return trace


def seconds_to_begin(spec: dict) -> float:
    """From the POST to the first step or batch of features, for data that a job has read before."""
    with common.fresh_stack(Path(spec["dataset"]["path"])) as stack:
        for _ in range(2):
            began, job_id = time.monotonic(), stack.client.submit(spec)["id"]
            looks = stack.client.watch(job_id, 0.05)
            next(job for job in looks if job["progress"]["phase"] in ("fitting_head", "training"))
            seconds = time.monotonic() - began
            stack.client.control(job_id, "cancel")
            stack.client.wait(job_id)
    return seconds


def _runners(service: psutil.Process) -> list[psutil.Process]:
    found = []
    for process in service.children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * ("tercel_worker.spawner" in process.cmdline())
    return found
