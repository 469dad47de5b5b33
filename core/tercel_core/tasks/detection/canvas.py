"""Training pictures: one image or a mosaic of four, scaled, cropped and flipped, with boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from tercel_core.spec.training import AugmentSpec
from tercel_core.tasks.detection.loss import IGNORED

GREY = 114
# A box that a crop leaves less of than this, or fewer pixels of, is neither object nor background.
# Whether half an object counts is then learnt from the real borders, where the labels decide it.
LEAST_VISIBLE = 0.75
FEWEST_PIXELS = 2


@dataclass(frozen=True)
class Scene:
    """`layers` are (row, column, 3) views of the same thing, such as a hazy and a clean one."""

    layers: tuple[np.ndarray, ...]
    boxes: np.ndarray
    labels: np.ndarray


def compose(
    scenes: Sequence[Scene], shape: Sequence[int], spec: AugmentSpec, rng: np.random.Generator
) -> Scene:
    """One scene fills the canvas; four share it, meeting at a random point."""
    height, width = shape
    regions = [(0, 0, width, height)]
    if len(scenes) == 4:
        x, y = (int(side * rng.uniform(0.25, 0.75)) for side in (width, height))
        regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    canvas = np.full((len(scenes[0].layers), height, width, 3), GREY, np.uint8)
    placed = [
        _place(s, canvas, region, spec, rng) for s, region in zip(scenes, regions, strict=True)
    ]
    boxes, labels = (np.concatenate(parts) for parts in zip(*placed, strict=True))
    return Scene(tuple(canvas), boxes.astype(np.float32), labels)


def _place(
    scene: Scene,
    canvas: np.ndarray,
    region: tuple[int, int, int, int],
    spec: AugmentSpec,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    scene = _flipped(scene, spec, rng)
    size, room = np.array(scene.layers[0].shape[1::-1]), np.subtract(region[2:], region[:2])
    scale = (1 + (spec.zoom or 0)) ** rng.uniform(-1, 1)
    scaled = np.maximum(1, (size * scale).round()).astype(int)
    slack = room - scaled
    # A uniform offset would rarely show an image's border, so draw from a wider range and clip.
    lowest, highest, reach = np.minimum(slack, 0), np.maximum(slack, 0), room // 4
    offset = rng.integers(lowest - reach, highest + reach + 1).clip(lowest, highest) + region[:2]
    start, end = np.maximum(offset, region[:2]), np.minimum(offset + scaled, region[2:])
    source = (np.concatenate([start - offset, end - offset]) * np.tile(size / scaled, 2)).clip(
        0, np.tile(size, 2)
    )
    for layer, target in zip(scene.layers, canvas, strict=True):
        part = Image.fromarray(layer).resize(
            tuple((end - start).tolist()), Image.Resampling.BILINEAR, tuple(source.tolist())
        )
        target[start[1] : end[1], start[0] : end[0]] = np.asarray(part)

    whole = scene.boxes * np.tile(scaled / size, 2) + np.tile(offset, 2)
    visible = whole.clip(np.tile(start, 2), np.tile(end, 2))
    sides = visible[:, 2:] - visible[:, :2]
    share = sides.prod(1) / (whole[:, 2:] - whole[:, :2]).prod(1).clip(min=1e-6)
    is_object = (share >= LEAST_VISIBLE) & (sides.min(1) >= FEWEST_PIXELS)
    return visible[share > 0], np.where(is_object, scene.labels, IGNORED)[share > 0]


def _flipped(scene: Scene, spec: AugmentSpec, rng: np.random.Generator) -> Scene:
    layers, boxes = scene.layers, scene.boxes.copy()
    for axis, probability in ((1, spec.horizontal_flip), (0, spec.vertical_flip)):
        if rng.random() < (probability or 0):
            layers = tuple(np.flip(layer, axis) for layer in layers)
            ends = [1 - axis, 3 - axis]
            boxes[:, ends] = layers[0].shape[axis] - boxes[:, ends[::-1]]
    return Scene(layers, boxes, scene.labels)
