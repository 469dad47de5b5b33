"""The `synapse` preset on Swin-T, shortened, on the hippocampus volumes in Synapse's layout."""

from pathlib import Path

from benchmarks import common
from testkit.drawn_masks import as_synapse, draw_volumes
from testkit.tiny_jobs import TINY

# The slices are about 35 by 50 pixels; the preset's 224 would only make a CPU slow.
SHORTENED = {"max_minutes": 5, "image_size": 64}
SMALL = {"epochs": 2, "image_size": 32}


def main() -> None:
    small = common.is_small(__doc__)
    with common.scratch() as folder:
        source = draw_volumes(folder / "nifti", 7) if small else common.real_data("msd-hippocampus")
        data: Path = as_synapse(source, folder / "synapse")
        spec = {"dataset": {"path": str(data)}, "recipe": "synapse"}
        network = TINY if small else {}
        with common.fresh_stack(data) as stack:
            job = stack.finish({**spec, "network": network, "train": SMALL if small else SHORTENED})
    network, dice = job["spec"]["network"], job["metrics"]["test"]["dice"]
    print(f"{common.hardware()}: {job['progress']['step']} steps, with {network}")
    common.conclude({f"test Dice is {dice:.4f}": dice > 0 if small else dice >= 0.6})


if __name__ == "__main__":
    main()
