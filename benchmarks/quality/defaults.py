"""The default models, from a path and a budget alone, on their test splits.

With --beside, another checkout of Tercel is given the same jobs.
"""

import argparse
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import common

FEW = "groceries-10"


@dataclass(frozen=True)
class Row:
    data: str
    minutes: float
    metric: str
    floor: float


ROWS = {
    "groceries": Row("groceries", 10, "accuracy", 0.85),
    "few": Row(FEW, 5, "accuracy", 0.65),
    "aquarium": Row("aquarium", 10, "map50", 0.62),
    "aquarium-long": Row("aquarium", 30, "map50", 0.72),
    "bccd": Row("bccd", 10, "map50", 0.91),
    "potato": Row("plantvillage-potato", 3, "accuracy", 0.99),
    "hippocampus": Row("msd-hippocampus", 10, "dice", 0.885),
}


def ten_of_each_class(target: Path) -> Path:
    source, rng = common.real_data("groceries"), np.random.default_rng(0)
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder in sorted((target / "train").iterdir()):
        for path in rng.permutation(sorted(folder.iterdir()))[10:]:
            path.unlink()
    return target


def followed(stack: common.Stack, job: dict) -> tuple[dict, dict[str, float]]:
    """The finished job, and the seconds to its first model, its version and its end."""
    began, times = time.monotonic(), {}
    while True:
        job = stack.client.job(job["id"])
        has_ended = job["status"] not in ("queued", "running")
        for name, is_reached in {
            "first": job["best"],
            "published": (job["model"] or {}).get("version"),
            "end": has_ended,
        }.items():
            if is_reached:
                times.setdefault(name, time.monotonic() - began)
        if has_ended:
            return common.succeeded(job), times
        time.sleep(0.5)


def show(job: dict, times: dict[str, float], metric: str) -> None:
    for each in job.get("candidates", []):
        value = (each["val"] or {}).get(metric)
        print(
            f"  {'*' if each['chosen'] else ' '} {each['name']} ({each['image_size']} pixels): "
            f"{value and round(value, 4)}, {each['latency_ms']} ms, {each['seconds']:.0f} s"
        )
    test = {
        k: v and round(v, 4)
        for k, v in (job["metrics"]["test"] or {}).items()
        if k in (metric, "map")
    }
    print(
        f"  test {test}; {job['progress']['step']} steps;",
        *(f"{k} {v:.1f} s" for k, v in times.items()),
    )
    print("  warnings:", *(warning["code"] for warning in job["warnings"]), flush=True)


def measure(row: Row, checkout: Path | None) -> float:
    with common.scratch() as scratch:
        folder = ten_of_each_class(scratch / FEW) if row.data == FEW else common.real_data(row.data)
        with common.fresh_stack(folder, checkout=checkout) as stack:
            spec = {"dataset": {"path": str(folder)}, "train": {"max_minutes": row.minutes}}
            job, times = followed(stack, stack.client.submit(spec))
    print(f"{row.data}, {row.minutes:g} minutes, {checkout or 'this checkout'}:")
    show(job, times, row.metric)
    return job["metrics"]["test"][row.metric]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--beside", type=Path)
    given, checks = parser.parse_args(), {}
    for row in (ROWS[name] for name in given.rows):
        value = measure(row, None)
        claim = f"{row.data} in {row.minutes:g} minutes has {row.metric} {value:.4f}"
        claim += f", against {measure(row, given.beside):.4f}" if given.beside else ""
        checks[claim] = value >= row.floor
    print(f"On {common.hardware()}.")
    common.conclude(checks)


if __name__ == "__main__":
    main()
