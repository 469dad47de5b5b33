"""Large drawn photos with many small objects and a few large ones, in COCO's layout."""

import json
from pathlib import Path

import numpy as np

from testkit.drawn_boxes import CLASSES, COLOURS, Annotations, coco_content
from testkit.drawn_masks import save_image


def draw_photo(
    rng: np.random.Generator, shape: tuple[int, int], small: tuple[int, int], count: int
):
    """Up to `count` rectangles with sides in the range `small`, beside one large one."""
    pixels, boxes = rng.integers(100, 140, (*shape, 3), np.uint8), []
    large = (min(shape) // 6, min(shape) // 2)
    for sides in [large] + [small] * count:
        label, (rows, columns) = str(rng.choice(CLASSES)), rng.integers(*sides, 2).tolist()
        top, left = rng.integers(np.subtract(shape, (rows, columns))).tolist()
        right, bottom = left + columns, top + rows
        if all(
            max(x0 - right, left - x1, y0 - bottom, top - y1) > small[1]
            for _, x0, y0, x1, y1 in boxes
        ):
            pixels[top:bottom, left:right] = COLOURS[label]
            boxes.append((label, left, top, right, bottom))
    return pixels, boxes


def draw_survey(folder: Path, photos: dict[str, int], shape, small, count: int) -> Annotations:
    """`photos` says how many each split gets. Returns the boxes by split and image."""
    rng, annotations = np.random.default_rng(0), {split: {} for split in photos}
    (folder / "annotations").mkdir(parents=True)
    for split, images in annotations.items():
        for name in (f"{split} {number}" for number in range(photos[split])):
            pixels, images[name] = draw_photo(rng, shape, small, count)
            save_image(folder / f"images/{name}.png", pixels)
        content = json.dumps(coco_content(images, CLASSES))
        (folder / f"annotations/instances_{split}.json").write_text(content)
    return annotations
