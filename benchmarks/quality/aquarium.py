"""The ResNet-18 detector beside torchvision's FCOS on the aquarium photos, in equal CPU time."""

import argparse
import os
from functools import partial
from pathlib import Path

import torch

from benchmarks import common
from benchmarks.quality.fcos import train_fcos
from benchmarks.quality.side_by_side import run_all
from tercel_core.context import RunContext
from tercel_core.pipeline.resolve import resolve
from tercel_core.runs.train import read_for_training, train
from tercel_core.spec.job import parse_spec

WEIGHTS = Path(folder) if (folder := os.environ.get("TERCEL_WEIGHTS_DIR")) else None


def tercel(spec: dict) -> dict:
    with common.scratch() as output:
        context = RunContext(output, device="cpu", weights=WEIGHTS)
        trained = train(spec, context)
    return {"steps": context.progress.step, "val": trained.val, "test": trained.test}


def fcos(spec: dict, rate: float) -> dict:
    with common.scratch() as output:
        context = RunContext(output, weights=WEIGHTS)
        given, task, manifest = read_for_training(parse_spec(spec), context)
        resolved = resolve(given, task, manifest, torch.device("cpu"), context)
    return train_fcos(resolved, manifest, rate, WEIGHTS)


def compare(
    folder: Path, budgets: list[float], rates: list[float], cores: int
) -> dict[float, tuple[float, float]]:
    """For each budget, Tercel's test mAP and the baseline's best."""
    calls = {}
    for minutes in sorted(budgets, reverse=True):  # Longest first leaves no core idle.
        spec = {"dataset": {"path": str(folder)}, "train": {"max_minutes": minutes}}
        spec |= common.RESNET
        calls[minutes, "Tercel"] = partial(tercel, spec)
        calls |= {(minutes, f"FCOS at {rate:g}"): partial(fcos, spec, rate) for rate in rates}
    print(f"Each on {cores} of {common.hardware()}:")
    tested = {minutes: [] for minutes in budgets}
    for (minutes, name), result in zip(calls, run_all(list(calls.values()), cores), strict=True):
        scores = (f"{s} {m} {result[s][m]:.4f}" for s in ("val", "test") for m in ("map", "map50"))
        print(f"{minutes:g} min, {name}: {result['steps']} steps, {', '.join(scores)}", flush=True)
        tested[minutes].append(result["test"]["map"])
    return {minutes: (ours, max(theirs)) for minutes, (ours, *theirs) in tested.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[10, 30])
    parser.add_argument("--rates", type=float, nargs="+", default=[2e-4, 6e-4])
    parser.add_argument("--cores", type=int, default=1, help="For each contender.")
    given = parser.parse_args()
    tested = compare(common.real_data("aquarium"), given.minutes, given.rates, given.cores)
    common.conclude(
        {
            f"at {minutes:g} minutes, test mAP is {ours:.4f} against {theirs:.4f}": ours > theirs
            for minutes, (ours, theirs) in tested.items()
        }
    )


if __name__ == "__main__":
    main()
