"""On the groceries: suspect labels, a retrain on stored features, kills, and distillation."""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.quality.defaults import followed, show
from benchmarks.quality.labels import mislabel
from tercel_core.backbones.published import DEFAULT_BACKBONE

STUDENT = {"architecture": "probe", "backbone": DEFAULT_BACKBONE}


def until(stack: common.Stack, job_id: str, holds) -> dict:
    for job in stack.client.watch(job_id, interval=0.1):
        if holds(job):
            return job
    raise SystemExit(f"The job ended before that, with the error {job['error']}.")


def first_model(stack: common.Stack, post) -> tuple[str, float]:
    began, job_id = time.monotonic(), post()["id"]
    until(stack, job_id, lambda job: job["best"])
    return job_id, time.monotonic() - began


def kill_job(stack: common.Stack) -> None:
    """A job's process is a fork of the spawner."""
    spawned = [p for p in stack.process.children(True) if "tercel_worker.spawner" in p.cmdline()]
    for process in [p for p in spawned if p.parent() in spawned]:
        process.kill()


def noisy_labels(stack: common.Stack, folder: Path) -> tuple[dict[str, bool], str]:
    client, true = stack.client, mislabel(folder, np.random.default_rng(0))
    spec = {"dataset": {"path": str(folder)}, "train": {"max_minutes": 10}}
    job_id, cold = first_model(stack, lambda: client.submit(spec))
    until(stack, job_id, lambda job: len(job["candidates"]) == 2)
    kill_job(stack)
    until(
        stack,
        job_id,
        lambda j: len(j["candidates"]) == 3 and j["progress"]["phase"] == "fitting_head",
    )
    time.sleep(30)
    before = client.job(job_id)["candidates"][:2]
    kill_job(stack)
    job, times = followed(stack, {"id": job_id})
    show(job, times, "accuracy")
    listed = {issue["sample"] for issue in client.label_issues(job_id)}
    precision, recall = (len(listed & true.keys()) / max(1, len(of)) for of in (listed, true))

    client.accept_suggestions(job_id, 0)
    again_id, warm = first_model(stack, lambda: client.retrain(job_id))
    until(stack, again_id, lambda job: any(c["val"] for c in job["candidates"][2:]))
    client.control(again_id, "stop")
    show(*followed(stack, {"id": again_id}), "accuracy")
    kept = [c["val"] for c in job["candidates"][:2]] == [c["val"] for c in before]
    return {
        f"attempt {job['attempt']} has the candidates of those that were killed": kept,
        f"{len(listed)} suspects have precision {precision:.3f}": precision >= 0.85,
        f"and recall {recall:.3f} of {len(true)} changed labels": recall >= 0.85,
        f"the first model took {cold:.1f} s, and {warm:.1f} s in the retrain": cold >= 5 * warm,
    }, again_id


def distillation(stack: common.Stack, teacher: str, minutes: float) -> None:
    """The teacher's features are stored, so its time is not counted."""
    common_fields = {"dataset": {"path": str(common.real_data("groceries"))}}
    tuned, train = STUDENT | {"frozen_stages": 1}, {"image_size": 160, "max_minutes": minutes}
    for name, fields in {
        "frozen": {"network": STUDENT},
        "fine-tuned": {"network": tuned},
        "distilled": {"network": tuned, "teacher": teacher},
    }.items():
        print(f"ResNet-18, {name}:")
        spec = common_fields | fields | {"name": name, "train": train}
        show(*followed(stack, stack.client.submit(spec)), "accuracy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--student-minutes", type=float, default=4)
    minutes, source = parser.parse_args().student_minutes, common.real_data("groceries")
    with common.scratch() as scratch, common.fresh_stack(scratch, source) as stack:
        folder = scratch / "mislabelled"
        for split in ("train", "val"):
            shutil.copytree(source / split, folder / split, copy_function=shutil.copyfile)
        checks, teacher = noisy_labels(stack, folder)
        print(*checks, sep="\n", flush=True)
        distillation(stack, teacher, minutes)
    print(f"On {common.hardware()}.")
    common.conclude(checks)


if __name__ == "__main__":
    main()
