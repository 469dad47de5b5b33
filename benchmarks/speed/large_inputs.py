"""The memory that 9-class models need to predict a large volume and a large image."""

import re
import time
from pathlib import Path

import numpy as np

from benchmarks import common
from testkit.drawn_masks import blobs, draw_images, draw_volumes, save_image, save_volume
from testkit.reference_dice import mask_of

CLASSES = 9
LIMIT_GB = 3


def peak_gb(stack: common.Stack) -> float:
    """The kernel's high-water marks of the API and of its inference process, added up."""
    (api,) = [child for child in stack.process.children() if "tercel_api" in child.cmdline()]
    statuses = (Path(f"/proc/{p.pid}/status").read_text() for p in (api, *api.children()))
    return sum(int(re.search(r"VmHWM:\s*(\d+)", text)[1]) for text in statuses) * 1024 / 1e9


def measure(
    name: str, data: Path, train: dict, file: Path, shape: tuple, network: dict
) -> dict[str, bool]:
    with common.fresh_stack(data) as stack:
        spec = {"dataset": {"path": str(data)}, "network": network}
        job = stack.finish({**spec, "train": {"epochs": 1, "max_steps_per_epoch": 3, **train}})
        began = time.monotonic()
        (answer,) = stack.client.predict(job["name"], [file])["predictions"]
        took, peak = time.monotonic() - began, peak_gb(stack)
    is_right = mask_of(answer).shape == shape and len(answer["classes"]) == CLASSES
    return {f"{name}, {shape}: {peak:.2f} GB, {took:.0f} s": is_right and peak < LIMIT_GB}


def main() -> None:
    small, rng = common.is_small(__doc__), np.random.default_rng(0)
    volume, image = ((60, 60, 50), (300, 300)) if small else ((512, 512, 200), (8000, 8000))
    with common.scratch() as folder:
        scan, photo = folder / "large.nii.gz", folder / "large.png"
        save_volume(scan, blobs(volume, CLASSES, rng)[0].astype("f4"))
        grey = blobs(image, CLASSES, rng)[0]
        save_image(photo, np.stack([grey, 255 - grey, grey // 2], -1), compress_level=1)
        volumes = draw_volumes(folder / "volumes", 4, (48, 48, 48), CLASSES)
        images = draw_images(folder / "images", 4, (192, 192), CLASSES, colour=True)
        cases = [
            ("3D patches", volumes, {"patch_size": [48, 48, 48]}, scan, volume),
            ("image in tiles", images, {"patch_size": [192, 192]}, photo, image),
            ("resized slices", volumes, {"image_size": 64}, scan, volume),
            ("resized image", images, {"image_size": 192}, photo, image),
        ]
        checks = {}
        for case in cases[: 2 if small else None]:
            checks |= measure(*case, {"pretrained": False} | ({"width": 8} if small else {}))
    common.conclude(checks)


if __name__ == "__main__":
    main()
