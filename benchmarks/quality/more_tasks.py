"""Tags, numbers, instance masks and anomalies, from a path, a task and a budget alone.

The scores are worked out again from /predict's answers and the data sets' own files.
"""

import argparse
import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.stats import betabinom

from benchmarks import common
from benchmarks.quality.defaults import followed, show
from benchmarks.quality.derived import healthy_leaves, piled_leaves
from testkit import reference_scores as reference

TAGS = ("miner", "rust", "phoma", "cercospora")
FILES_AT_ONCE = 32


def table_row(image: Path) -> dict[str, str]:
    with (image.parents[1] / "labels.csv").open() as file:
        return next(row for row in csv.DictReader(file) if row["id"] == image.stem)


def of_tags(images: list[Path], answers: list[dict]) -> dict[str, float]:
    truths = [[tag for tag in TAGS if row[tag] == "1"] for row in map(table_row, images)]
    return reference.tag_scores(truths, answers)


def of_severity(images: list[Path], answers: list[dict]) -> dict[str, float]:
    return reference.value_scores([float(table_row(i)["severity"]) for i in images], answers)


def of_numbered_masks(images: list[Path], answers: list[dict]) -> dict[str, float]:
    masks = (np.asarray(Image.open(i.parents[1] / f"masks/{i.stem}.png")) for i in images)
    truths = [
        [{"label": "object", "rle": reference.encoded(mask == n)} for n in np.unique(mask) if n]
        for mask in masks
    ]
    print("  with COCO's 100 objects an image:", reference.mask_scores(truths, answers, most=100))
    return reference.mask_scores(truths, answers)


def of_faults(images: list[Path], answers: list[dict]) -> dict[str, float]:
    return reference.fault_scores([image.parent.name != "good" for image in images], answers)


@dataclass(frozen=True)
class Row:
    data: str
    task: str
    minutes: float
    metric: str
    floor: float
    rescored: Callable[[list[Path], list[dict]], dict[str, float]]
    # Makes another data set of `data`, in a new folder.
    derive: Callable[[Path, Path], Path] | None = None


ROWS = {
    "tags": Row("coffee-leaves", "multi_label", 10, "macro_f1", 0.88, of_tags),
    "severity": Row("coffee-leaves", "regression", 10, "spearman", 0.85, of_severity),
    "nuclei": Row("nuclei", "instance_segmentation", 10, "mask_map50", 0.8, of_numbered_masks),
    "piles": Row(
        "coffee-leaves",
        "instance_segmentation",
        5,
        "mask_map50",
        0.8,
        of_numbered_masks,
        piled_leaves,
    ),
    "tiles": Row("magnetic-tiles", "anomaly", 5, "auroc", 0.9, of_faults),
    "healthy": Row("coffee-leaves", "anomaly", 2, "auroc", 0.9, of_faults, healthy_leaves),
}


def measure(name: str, row: Row) -> dict[str, bool]:
    with common.scratch() as scratch:
        folder = common.real_data(row.data)
        folder = row.derive(folder, scratch / name) if row.derive else folder
        with common.fresh_stack(folder) as stack:
            spec = {"dataset": {"path": str(folder)}, "task": row.task}
            job, times = followed(
                stack, stack.client.submit(spec | {"train": {"max_minutes": row.minutes}})
            )
            images = [folder / each["sample"] for each in stack.client.samples(job["id"], "test")]
            options = {"min_score": 0} if row.task == "instance_segmentation" else {}
            answers = [
                answer
                for at in range(0, len(images), FILES_AT_ONCE)
                for answer in stack.client.predict(
                    job["name"], images[at : at + FILES_AT_ONCE], **options
                )["predictions"]
            ]
        print(f"{name}, {row.minutes:g} minutes:")
        show(job, times, job["best"]["metric"])
        again, own = row.rescored(images, answers), job["metrics"]["test"]
    print("  from /predict:", {metric: round(float(value), 4) for metric, value in again.items()})
    print(
        "  the job's:", {k: round(v, 4) for k, v in own.items() if isinstance(v, float)}, flush=True
    )
    checks = {
        f"{name} has {row.metric} {again[row.metric]:.4f}": again[row.metric] >= row.floor,
        f"{name}: the job's scores are the answers'": all(
            abs(own[k] - v) < 0.005 for k, v in again.items()
        ),
    }
    return checks | (false_alarms(name, job) if row.task == "anomaly" else {})


def false_alarms(name: str, job: dict) -> dict[str, bool]:
    """The threshold is a sample too, so the count is beta-binomial and not binomial."""
    rate, held_out = job["spec"]["false_alarm_rate"], job["splits"]["val"]
    good = job["metrics"]["test"]["per_class"]["good"]
    above = max(1, int(rate * (held_out + 1)))
    low, high = betabinom.interval(0.95, good["support"], above, held_out + 1 - above)
    alarms = round(good["flagged"] * good["support"])
    claim = f"{name}: {alarms} of {good['support']} good images are flagged at a rate of {rate}"
    return {f"{claim}, and chance allows {low:g} to {high:g}": low <= alarms <= high}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    checks = {k: v for n in parser.parse_args().rows for k, v in measure(n, ROWS[n]).items()}
    print(f"On {common.hardware()}.")
    common.conclude(checks)


if __name__ == "__main__":
    main()
