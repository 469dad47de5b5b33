"""An epoch's time and the job's memory, with ten times the images."""

import re
import threading
import time
from pathlib import Path

from benchmarks import common
from benchmarks.speed.data_scale import draw
from benchmarks.speed.race.loops import Plan, Trace, in_own_process
from tercel_core.context import RunContext
from tercel_core.runs.train import train
from testkit.tiny_jobs import TINY


def one_epoch(folder: Path, plan: Plan) -> Trace:
    """With its validation. The network is tiny, so that what grows with the data would show."""
    times, own, done = {}, [0], threading.Event()

    def on_event(event) -> None:
        if event.type == "metrics" and event.split == "val":
            times["ended"] = time.monotonic()
        elif event.type == "progress" and event.progress.phase == "training":
            times.setdefault("began", time.monotonic())

    def watch() -> None:
        while not done.wait(0.2):  # Anonymous memory, as the cache is a mapped file.
            status = Path("/proc/self/status").read_text()
            own.append(int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024)

    threading.Thread(target=watch, daemon=True).start()
    spec = {
        "dataset": {"path": str(folder)},
        "network": TINY,
        "train": {"epochs": 1, "image_size": 64},
    }
    with common.scratch() as output:
        train(spec, RunContext(output, on_event, exports=False))
    done.set()
    return Trace(steps={1: times["ended"] - times["began"]}, peak_gb=max(own) / 1e9)


def main() -> None:
    few = 3000
    with common.scratch() as folder:
        sets = [draw(folder / str(count), count) for count in (few, 10 * few)]
        before, after = (in_own_process(one_epoch, data, Plan(0, 0, 1)) for data in sets)
    longer = after.steps[1] / before.steps[1]
    print(f"On {common.hardware()}, from {few} to {10 * few} images:")
    memory = f"memory goes from {before.peak_gb:.2f} to {after.peak_gb:.2f} GB"
    common.conclude(
        {
            f"an epoch of {before.steps[1]:.1f} s takes {longer:.1f} times as long": longer <= 11,
            memory: after.peak_gb <= 1.25 * before.peak_gb,
        }
    )


if __name__ == "__main__":
    main()
