"""The hippocampus volumes, posted as they are with ten minutes: Dice inside and outside Tercel."""

import time
from pathlib import Path

import nibabel

from benchmarks import common
from testkit.drawn_masks import draw_volumes
from testkit.reference_dice import mask_of, mean_dice


def measure(folder: Path, train: dict, floor: float, unpaired: int) -> None:
    with common.fresh_stack(folder) as stack:
        client, posted = stack.client, time.monotonic()
        job = stack.finish({"dataset": {"path": str(folder)}, "train": train})
        took = time.monotonic() - posted
        scans = [folder / row["sample"] for row in client.samples(job["id"], "test")]
        masks = [mask_of(answer) for answer in client.predict(job["name"], scans)["predictions"]]
    truths = [nibabel.load(folder / "labels" / scan.name).get_fdata() for scan in scans]
    test, outside = job["metrics"]["test"], mean_dice(masks, truths, len(job["classes"]))
    named = [n for w in job["warnings"] if w["code"] == "unpaired_files" for n in w["samples"]]
    print(f"{common.hardware()}: {job['progress']['step']} steps, done in {took:.0f} s")
    print(f"validation Dice {job['metrics']['val']['dice']:.4f}, test HD95 {test['hd95']:.2f} mm")
    common.conclude(
        {
            f"test Dice is {test['dice']:.4f} on {len(scans)} volumes": test["dice"] >= floor,
            f"from /predict's masks it is {outside:.4f}": abs(outside - test["dice"]) <= 0.002,
            f"the unpaired files are named: {named}": len(named) == unpaired,
        }
    )


def main() -> None:
    if not common.is_small(__doc__):
        measure(common.real_data("msd-hippocampus"), {"max_minutes": 10}, floor=0.88, unpaired=3)
    with common.scratch() as folder:
        (draw_volumes(folder, 14) / "labels/case_0.nii.gz").unlink()
        measure(folder, {"epochs": 12}, floor=0.5, unpaired=1)


if __name__ == "__main__":
    main()
