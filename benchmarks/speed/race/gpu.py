"""`make bench-gpu`: equal work on drawn data, with no network and no service."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

NEEDED = ("torch", "torchvision", "timm", "pydantic", "httpx", "psutil", "nibabel", "scipy",
          "h5py", "pyarrow", "yaml", "regex", "filelock", "faster_coco_eval")  # fmt: skip
IMAGES_PER_CLASS, STEPS = 3500, (20, 100)


def main() -> None:
    if lacking := [name for name in NEEDED if not find_spec(name)]:
        sys.exit(f"This needs the packages {', '.join(lacking)}. `make install` has them.")
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"This needs an NVIDIA GPU, and torch {torch.__version__} sees none.")
    from benchmarks import common
    from benchmarks.speed.race import equal_work
    from tercel.drawn_leaves import draw_leaves

    with tempfile.TemporaryDirectory(prefix="tercel-") as folder:
        draw_leaves(Path(folder), IMAGES_PER_CLASS)
        spec = {
            "dataset": {"path": folder},
            "network": {"pretrained": False},
            "train": {"batch_size": 64},
        }
        table, checks = equal_work.compare(spec, STEPS, rounds=3, service=False)
    print(f"On {common.hardware()}. {table}")
    common.conclude(checks)


if __name__ == "__main__":
    main()
