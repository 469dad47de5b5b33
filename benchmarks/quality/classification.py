"""A spec with only a path: its test accuracy, its first answer, and whether all routes agree."""

import time
from pathlib import Path

from benchmarks import common
from tercel.drawn_leaves import draw_leaves


def first_answer(stack: common.Stack, job_id: str, photo: Path) -> None:
    for job in stack.client.watch(job_id, interval=0.2):
        if job["best"]:
            stack.client.predict(job_id, [photo])
            return


def measure(folder: Path, extra: dict, floor: float, seconds: float) -> None:
    dataset = {"path": str(folder)}
    with common.fresh_stack(folder) as stack:
        client, posted = stack.client, time.monotonic()
        job_id = client.submit({"dataset": dataset, **extra})["id"]
        first_answer(
            stack, job_id, next(p for p in folder.rglob("*") if p.suffix.lower() == ".jpg")
        )
        first = time.monotonic() - posted
        job = common.succeeded(client.wait(job_id))
        took = time.monotonic() - posted

        photos = [folder / row["sample"] for row in client.samples(job_id, "test")]
        answers = client.predict(job["name"], photos)["predictions"]
        hits = sum(a["label"] == p.parent.name for a, p in zip(answers, photos, strict=True))
        spec = {"kind": "evaluate", "model": job["name"], "dataset": dataset, "split": "test"}
        evaluation = stack.finish(spec)

    reported, served = job["metrics"]["test"]["accuracy"], hits / len(photos)
    evaluated = evaluation["metrics"]["test"]["accuracy"]
    print(f"{common.hardware()}: done in {took:.0f} s, best at epoch {job['best']['epoch']}")
    common.conclude(
        {
            f"test accuracy is {reported:.4f} on {len(photos)} images": reported >= floor,
            f"/predict first answered {first:.0f} s after the POST": first <= seconds,
            f"/predict gives {served:.4f}": served == reported,
            f"an evaluation job gives {evaluated:.4f}": evaluated == reported,
        }
    )


def main() -> None:
    if not common.is_small(__doc__):
        measure(common.real_data("plantvillage-potato"), {}, floor=0.99, seconds=60)
    with common.scratch() as folder:
        draw_leaves(folder, per_class=40)
        measure(folder, {"train": {"epochs": 1, "image_size": 96}}, floor=0.6, seconds=float("inf"))


if __name__ == "__main__":
    main()
