"""A scan's slices with their masks, for a viewer that scrolls through them."""

import math

import numpy as np
from PIL import Image

from tercel_core.data.decoding.grid import DIRECTIONS
from tercel_core.data.mask_coding import IGNORE
from tercel_core.spec.layers import Layers, Slice
from tercel_core.tasks.segmentation.drawing import displayable, window_of
from tercel_core.tasks.segmentation.preprocess import nearest
from tercel_core.tasks.segmentation.records import Prepared
from tercel_core.tasks.viewing import Detail, jpeg_text, png_text

MOST_SLICES, MARGIN = 128, 2


def mask_layers(
    given: Prepared, predicted: np.ndarray, classes: list[str], opening: int, detail: Detail
) -> Layers:
    """`opening` is the position of the slice to show first."""
    truth, grid, stored = given.truth, given.grid, given.voxels.stored
    masks = [predicted] if truth is None else [predicted, truth]
    depth, rows, columns = predicted.shape
    number = grid.slice_number if grid else int
    kept = sorted({*_kept_slices(masks), opening}, key=number)
    by_area = math.sqrt(detail.pixels / (len(kept) * rows * columns))
    scale = min(1, detail.side / max(rows, columns), by_area)
    shape, window = (math.ceil(rows * scale), math.ceil(columns * scale)), window_of(stored)

    def encoded(index: int) -> Slice:
        image = displayable(stored, given.stored_slice(index), window)
        return Slice(
            number=number(index),
            image_jpeg=jpeg_text(image.resize(shape[::-1])),
            truth_png=None if truth is None else png_text(nearest(truth[index], shape)),
            prediction_png=png_text(nearest(predicted[index], shape)),
        )

    # Pillow counts bytes as they are, where NumPy would first widen the whole volume to 64 bits.
    counts = [Image.fromarray(mask.reshape(-1, columns)).histogram() for mask in masks]
    height, width = np.multiply((rows, columns), grid.spacing[1:] if grid else 1)
    return Layers(
        aspect=width / height,
        slices=[encoded(index) for index in kept],
        opens_at=kept.index(opening),
        depth=depth,
        directions=DIRECTIONS[grid.plane][1:] if grid else None,
        classes=classes,
        areas={
            name: counts[0][index] / predicted.size
            for index, name in enumerate(classes)
            if index and any(count[index] for count in counts)
        },
    )


def fullest_slice(mask: np.ndarray) -> int:
    """The one with the most foreground, or the middle one of an empty mask."""
    areas = _foreground(mask)
    return int(areas.argmax()) if areas.any() else len(mask) // 2


def _foreground(mask: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero((plane > 0) & (plane != IGNORE)) for plane in mask])


def _kept_slices(masks: list[np.ndarray]) -> list[int]:
    """All of them. If they are too many, an even sample of those in and beside a structure."""
    indices = np.arange(len(masks[0]))
    if len(indices) > MOST_SLICES and (is_used := sum(map(_foreground, masks), 0 * indices)).any():
        indices = np.flatnonzero(np.convolve(is_used, np.ones(2 * MARGIN + 1), "same"))
    return list(map(int, nearest(indices, (min(len(indices), MOST_SLICES),))))
