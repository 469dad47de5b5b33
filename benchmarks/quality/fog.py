"""Whether training on fog, and the dehazing head, help on clean and on fogged aquarium photos."""

from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks import common
from benchmarks.quality.aquarium import WEIGHTS
from benchmarks.quality.side_by_side import run_all
from tercel_core.context import RunContext
from tercel_core.runs.evaluate import evaluate
from tercel_core.runs.train import train
from testkit.drawn_boxes import draw_boxes
from testkit.tiny_jobs import TINY

DENSITIES = [0.05, 0.1, 0.14]
TRAININGS = {
    "clean": {"augment": {"fog": 0}},
    "fogged": {"augment": {"fog": 2 / 3}},
    "fogged, with the head": {"augment": {"fog": 2 / 3}, "dehaze_weight": 0.1},
}
# Stated in full, so that a CPU and a GPU take the same steps. Only the last weights are validated.
NETWORK = {"width": 64}
STEPS = {
    "epochs": 5,
    "batch_size": 4,
    "image_size": 384,
    "patch_size": [192, 192],
    "eval_interval": 99,
}


def scores(folder: Path, network: dict, fields: dict) -> dict:
    dataset = {"path": str(folder)}
    with common.scratch() as output:
        spec = {"dataset": dataset, "network": network, "train": fields}
        trained = train(spec, RunContext(output / "train", weights=WEIGHTS, exports=False))
        spec = {"kind": "evaluate", "model": "trained", "dataset": dataset, "fog": DENSITIES}
        clean = evaluate(spec, trained.bundle, RunContext(output / "evaluate")).scores
    return {"clean": clean["map50"], **{k: v["map50"] for k, v in clean["conditions"].items()}}


def measure(folder: Path, network: dict, steps: dict, seeds: list[int], small: bool) -> None:
    runs = [{**steps, **fields, "seed": seed} for fields in TRAININGS.values() for seed in seeds]
    calls = [partial(scores, folder, network, fields) for fields in runs]
    results = (call() for call in calls) if small else run_all(calls, cores_each=1)
    table = {name: [next(results) for _ in seeds] for name in TRAININGS}
    print(f"Test mAP50 with seeds {seeds}:\n| Trained on | {' | '.join(table['clean'][0])} |")
    for name, rows in table.items():
        cells = (", ".join(f"{row[column]:.3f}" for row in rows) for column in rows[0])
        print(f"| {name} | {' | '.join(cells)} |")
    plain, headed = ([fmean(row.values()) for row in table[name]] for name in list(TRAININGS)[1:])
    gain, spread = fmean(headed) - fmean(plain), max(max(s) - min(s) for s in (plain, headed))
    print(f"Over all columns the head gains {gain:+.4f}, and seeds differ by {spread:.4f}.")
    learnt = min(row["clean"] for rows in table.values() for row in rows)
    common.conclude({f"every run learnt; the least clean mAP50 is {learnt:.3f}": learnt > 0.1})


def main() -> None:
    if not common.is_small(__doc__):
        measure(common.real_data("aquarium"), NETWORK, STEPS, [0, 1], small=False)
    with common.scratch() as folder:
        draw_boxes(folder)
        measure(folder, TINY | {"width": 32}, {"epochs": 4, "eval_interval": 99}, [0], small=True)


if __name__ == "__main__":
    main()
