"""The first page of bad cases, of an evaluation of 1,000 images and of one of 100,000."""

import time
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks import common
from testkit.tiny_jobs import TINY

QUERIES = ("", "?truth=a&prediction=b", "?class=b&min_confidence=0.5", "?include=all")


def paint_noise(folder: Path, count: int) -> dict:
    """Nothing tells the classes apart, so half of the results are mistakes."""
    rng = np.random.default_rng(count)
    for number in range(count):
        (path := folder / "ab"[number % 2] / f"{number}.bmp").parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(path)
    return {"dataset": {"path": str(folder)}}


def pages_are_complete(stack: common.Stack, job: dict, count: int) -> dict[str, bool]:
    def cases(**filters: str) -> list[dict]:
        found, query = [], {"limit": 70, **filters}
        while query.get("cursor", "first"):
            page = stack.http.get(f"/jobs/{job['id']}/bad-cases", params=query).json()
            found, query["cursor"] = found + page["items"], page["next"]
        return found

    everything, mistakes = cases(include="all"), cases()
    names = {case["sample"] for case in everything}
    wrong = [case for case in everything if case["truth"] != case["prediction"]]
    cells = [cases(truth=truth, prediction=prediction) for truth, prediction in ("ab", "ba")]
    return {
        "the pages hold each result once": len(names) == len(everything) == count,
        "the mistakes span several pages, in the same order": mistakes == wrong and len(wrong) > 70,
        "the filters divide the mistakes": cells
        == [[case for case in wrong if case["truth"] == truth] for truth in "ab"],
    }


def main() -> None:
    small = common.is_small(__doc__)
    counts, rounds = ((60, 600), 1) if small else ((1000, 100_000), 50)
    with common.scratch() as folder:
        specs = [paint_noise(folder / f"noise-{count}", count) for count in counts]
        with common.fresh_stack(folder) as stack:
            model = stack.finish(
                specs[0] | {"network": TINY, "train": {"epochs": 1, "image_size": 16}}
            )
            jobs = [stack.finish(s | {"kind": "evaluate", "model": model["id"]}) for s in specs]
            times = {(query, job["id"]): [] for query in QUERIES for job in jobs}
            for query, job_id in [*times] * rounds:
                began = time.perf_counter()
                stack.http.get(f"/jobs/{job_id}/bad-cases{query}").raise_for_status()
                times[query, job_id].append(time.perf_counter() - began)
            checks = pages_are_complete(stack, jobs[1], counts[1]) if small else {}
    checks["every result is kept"] = tuple(job["review"]["samples"] for job in jobs) == counts
    for query in () if small else QUERIES:
        few, many = (median(times[query, job["id"]]) for job in jobs)
        checks[f"bad-cases{query} takes {many / few:.2f} times as long"] = many <= 2 * few
    print(f"On {common.hardware()}.")
    common.conclude(checks)


if __name__ == "__main__":
    main()
