"""How much sooner a default job reaches 0.99 validation accuracy than a plain fp32 loop."""

import math
import time
from datetime import datetime
from pathlib import Path
from statistics import median

from benchmarks import common, plain_loop
from tercel.drawn_leaves import draw_leaves

MOST_PLAIN_EPOCHS = 12


def job_times(folder: Path, spec: dict, target: float) -> dict[str, float]:
    """Seconds from the POST, by the service's own clock."""
    with common.fresh_stack(folder) as stack:
        posted = time.time()
        job = stack.finish(spec)
        rows = stack.http.get(f"/jobs/{job['id']}/metrics", params={"limit": 10_000}).json()[
            "items"
        ]
    val = [row for row in rows if row["split"] == "val"]

    def first(rows: list[dict], floor: float) -> float:
        reached = (row["time"] for row in rows if row["values"]["accuracy"] >= floor)
        return min(
            (datetime.fromisoformat(t).timestamp() - posted for t in reached), default=math.inf
        )

    return {
        "job at target": first(val, target),
        "head fitted": first([row for row in val if row["step"] == 0], 0),
        "fine-tuning at target": first([row for row in val if row["step"] > 0], target),
        "job done": datetime.fromisoformat(job["finished_at"]).timestamp() - posted,
    }


def plain_time(folder: Path, seed: int, target: float, small: bool) -> float:
    """Where the target is never reached, the time spent trying, which flatters the baseline."""
    size, epochs = (32, 1) if small else (224, MOST_PLAIN_EPOCHS)
    for seconds, accuracy in plain_loop.validations(folder, seed, size, epochs, not small):
        print(f"  plain loop: {accuracy:.4f} at {seconds:.0f} s", flush=True)
        if accuracy >= target:
            break
    return seconds


def measure(folder: Path, small: bool) -> None:
    target, seeds = (0.0, [0]) if small else (0.99, [0, 1, 2])
    runs = []
    for seed in seeds:
        spec = {"dataset": {"path": str(folder)}, "train": {"seed": seed}}
        if small:
            spec["network"] = {"pretrained": False}
            spec["train"] |= {"epochs": 1, "image_size": 32, "fit_head_first": True}
        runs.append(job_times(folder, spec, target))
        runs[-1]["plain loop at target"] = plain_time(folder, seed, target, small)
        print(
            f"seed {seed}: " + ", ".join(f"{k} {v:.1f} s" for k, v in runs[-1].items()), flush=True
        )
    middle = {name: median(run[name] for run in runs) for name in runs[0]}
    print(
        f"medians on {common.hardware()}: " + ", ".join(f"{k} {v:.1f} s" for k, v in middle.items())
    )
    ratio = middle["plain loop at target"] / middle["job at target"]
    common.conclude({f"the job is {ratio:.1f} times sooner": ratio > 0 if small else ratio >= 3})


def main() -> None:
    if not common.is_small(__doc__):
        measure(common.real_data("plantvillage-potato"), small=False)
    with common.scratch() as folder:
        draw_leaves(folder / "train", per_class=12)
        draw_leaves(folder / "validation", per_class=4, seed=1)
        measure(folder, small=True)


if __name__ == "__main__":
    main()
