"""Colour photographs: potato leaves, cut out and pasted on aquarium photos."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks import common
from testkit.drawn_masks import draw_images, save_image
from testkit.tiny_jobs import TINY

# Each split has leaves and backgrounds of its own: (leaves, backgrounds, how many pictures).
SPLITS = {
    "train": ("train", "train", 400),
    "val": ("validation", "valid", 60),
    "test": ("test", "test", 60),
}


def cut_out(path: Path) -> Image.Image:
    """The leaves lie on a grey that tends to purple, so they are what has more green than blue."""
    leaf = Image.open(path).convert("RGB")
    _, green, blue = np.asarray(leaf, int).transpose(2, 0, 1)
    parts, _ = ndimage.label(ndimage.binary_opening(green > blue + 3, iterations=2))
    largest = parts == 1 + np.argmax(np.bincount(parts.ravel(), minlength=2)[1:])
    leaf.putalpha(Image.fromarray(ndimage.binary_fill_holes(largest)))
    return leaf


def paste_leaves(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, (leaf_split, scene_split, count) in SPLITS.items():
        leaves = sorted((common.real_data("plantvillage-potato") / leaf_split).glob("*/*"))
        scenes = sorted((common.real_data("aquarium") / scene_split / "images").iterdir())
        for number in range(count):
            scene = Image.open(rng.choice(scenes)).convert("RGB")
            mask = Image.new("L", scene.size)
            for _ in range(rng.integers(1, 4)):
                side = int(min(scene.size) * rng.uniform(0.3, 0.6))
                leaf = cut_out(rng.choice(leaves)).resize((side, side)).rotate(rng.uniform(0, 360))
                shape = leaf.getchannel("A").point(lambda alpha: 255 * (alpha > 127))
                corner = tuple(int(rng.integers(0, room - side)) for room in scene.size)
                scene.paste(leaf, corner, shape)
                mask.paste(255, corner, shape)
            save_image(folder / f"{split}/images/{number}.jpg", scene, quality=90)
            save_image(folder / f"{split}/masks/{number}.png", mask)


def main() -> None:
    small = common.is_small(__doc__)
    with common.scratch() as folder:
        draw_images(folder, 20, (96, 96), classes=2, colour=True) if small else paste_leaves(folder)
        with common.fresh_stack(folder) as stack:
            tiny = {"network": TINY, "train": {"epochs": 15, "lr": 5e-3}}
            fields = tiny if small else {"train": {"max_minutes": 3}}
            job = stack.finish({"dataset": {"path": str(folder)}, **fields})
    iou = job["metrics"]["test"]["iou"]
    print(f"{common.hardware()}: {job['progress']['step']} steps, with {job['spec']['network']}")
    common.conclude({f"test IoU is {iou:.4f}": iou >= (0.5 if small else 0.9)})


if __name__ == "__main__":
    main()
