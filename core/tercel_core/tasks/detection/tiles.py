"""A large photo as levels of overlapping tiles, and their boxes as one answer.

A small object lies whole in some tile of the finest level. One that is too large for the overlap
is found a level up, and the top level is the whole photo.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torchvision.ops import batched_nms

from tercel_core.tasks.objects.records import Detections, Resized

# These three are shares of a tile's side. A box within the margin of a seam may be cut by it.
OVERLAP, SEAM_MARGIN = 1 / 4, 1 / 32
# An object with a longer side under this is left to the finer level, in whose pixels it is given.
LEFT_TO_FINER = 1 / 8
LARGEST_LEVEL_STEP = 4
MERGING_IOU = 0.5
MOST_TO_MERGE, MOST_MERGED = 6000, 1000
Size = tuple[int, int]
Window = tuple[int, int, int, int]


@dataclass(frozen=True)
class Levels(Resized):
    """`pixels` is the top level. Without finer ones, the finest first, there are no tiles."""

    finer: tuple[np.ndarray, ...] = ()

    @property
    def all(self) -> tuple[np.ndarray, ...]:
        return *self.finer, self.pixels


def describe() -> dict[str, float]:
    """What a program needs to tile as this module does."""
    return {
        "overlap": OVERLAP,
        "seam_margin": SEAM_MARGIN,
        "left_to_finer": LEFT_TO_FINER,
        "largest_level_step": LARGEST_LEVEL_STEP,
        "merging_iou": MERGING_IOU,
        "most_to_merge": MOST_TO_MERGE,
        "most_merged": MOST_MERGED,
    }


def level_sizes(width: int, height: int, tile: int, tiled_size: int | None) -> list[Size]:
    """Each level's width and height, the finest first. Only the top level may be enlarged."""
    longer = max(width, height)
    ratio = max(1, min(tiled_size or 0, longer) / tile)
    steps = math.ceil(math.log2(ratio) / math.log2(LARGEST_LEVEL_STEP))
    sides = [round(tile * ratio ** (step / steps)) for step in range(steps, 0, -1)]
    scales = [side / longer for side in (*sides, tile)]
    return [(max(1, round(width * scale)), max(1, round(height * scale))) for scale in scales]


def windows(size: Size, tile: int) -> list[Window]:
    """The corners of a level's tiles, which are evenly spaced and end at its borders."""

    def starts(length: int) -> list[int]:
        gaps = math.ceil(max(0, length - tile) / (tile * (1 - OVERLAP)))
        return [0, *(n * (length - tile) // gaps for n in range(1, gaps + 1))]

    return [
        (left, top, min(left + tile, size[0]), min(top + tile, size[1]))
        for top, left in product(starts(size[1]), starts(size[0]))
    ]


def count_tiles(shape: Sequence[int], tile: int, tiled_size: int | None) -> int:
    """How often the network runs for a photo of this height and width."""
    sizes = level_sizes(shape[1], shape[0], tile, tiled_size)
    return sum(len(windows(size, tile)) for size in sizes)


def least_side(sizes: list[Size], level: int, tile: int) -> float:
    """The shortest longer side that a level answers for, in its own pixels."""
    return tile * LEFT_TO_FINER * max(sizes[level]) / max(sizes[level - 1]) if level else 0.0


def detect_in_tiles(
    given: Levels, tile: int, detect: Callable[[Resized], Detections]
) -> Detections:
    """One tile is run at a time, so the network's memory does not grow with the photo."""
    parts = zip(*_whole_boxes(given, tile, detect), strict=True)
    boxes, scores, labels = (torch.from_numpy(np.concatenate(part)) for part in parts)
    best = scores.argsort(descending=True, stable=True)[:MOST_TO_MERGE]
    kept = best[batched_nms(boxes[best], scores[best], labels[best], MERGING_IOU)[:MOST_MERGED]]
    return Detections(boxes[kept].numpy(), scores[kept].numpy(), labels[kept].numpy())


def _whole_boxes(
    given: Levels, tile: int, detect: Callable[[Resized], Detections]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Of each tile, the boxes that it answers for, in the original's pixels."""
    sizes = [(pixels.shape[1], pixels.shape[0]) for pixels in given.all]
    for level, (pixels, size) in enumerate(zip(given.all, sizes, strict=True)):
        for window in windows(size, tile):
            left, top, right, bottom = window
            found = detect(Resized(pixels[top:bottom, left:right], bottom - top, right - left))
            boxes = found.boxes.astype(float) + (left, top) * 2
            is_seam = np.not_equal(window, (0, 0, *size))
            is_cut = (is_seam & (np.abs(boxes - window) < tile * SEAM_MARGIN)).any(1)
            longer = (boxes[:, 2:] - boxes[:, :2]).max(1)
            kept = ~is_cut & (longer >= least_side(sizes, level, tile))
            placed = boxes[kept] * ((given.width, given.height) * 2) / (size * 2)
            yield placed.astype(np.float32), found.scores[kept], found.labels[kept]
