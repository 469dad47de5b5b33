"""The fixed, augmented views of an image whose features are stored, and crops of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from PIL import Image

from tercel_core.spec.training import AugmentSpec
from tercel_core.tasks.augment.colour import blur, jitter_colours
from tercel_core.tasks.detection.canvas import GREY
from tercel_core.tasks.detection.loss import IGNORED

# An object that a crop leaves less of than this is neither object nor background.
LEAST_VISIBLE = 0.6
# One that is too large for any crop needs only this share.
LEAST_OF_LARGE = 0.3


@dataclass(frozen=True)
class View:
    """View 0 is the image as it is served. All pairs are across, then down."""

    number: int
    scale: np.ndarray
    size: np.ndarray
    is_flipped: np.ndarray
    shift: np.ndarray

    @classmethod
    def of(
        cls, number: int, digest: str, shape: tuple[int, ...], patch: int, spec: AugmentSpec
    ) -> Self:
        """Flips take turns, as so few views should not leave them to chance."""
        rng, original = _rng(number, digest), np.array(shape[1::-1])
        zoom = (1 + (spec.zoom or 0)) ** rng.uniform(-1, 1) if number else 1
        size = np.maximum(1, (original * zoom).round()).astype(int)
        across, down = bool(spec.horizontal_flip), bool(spec.vertical_flip)
        is_flipped = np.array([across and number % 2, down and (number >> across) % 2], bool)
        # The padding is shared out at random, which moves the image against the patches' grid.
        shift = rng.integers(0, -size % patch + 1) * bool(number)
        return cls(number, size / original, size, is_flipped, shift)

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        corners = boxes.reshape(-1, 2, 2) * self.scale
        corners = np.where(self.is_flipped, self.size - corners[:, ::-1], corners)
        return np.asarray(corners + self.shift).reshape(-1, 4)

    def pixels(self, pixels: np.ndarray, digest: str, patch: int, spec: AugmentSpec) -> np.ndarray:
        if self.number:
            image = Image.fromarray(pixels).resize(self.size.tolist(), Image.Resampling.BILINEAR)
            values = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None].contiguous() / 255
            rng = _rng(self.number, digest).spawn(1)[0]
            values = blur(jitter_colours(values, spec, rng), spec.blur, rng)
            pixels = (values[0] * 255).round().byte().permute(1, 2, 0).numpy()
            pixels = np.flip(pixels, tuple(np.flatnonzero(self.is_flipped[::-1])))
        margins = np.stack([self.shift, -self.size % patch - self.shift], 1)[::-1]
        return np.pad(pixels, [*margins, (0, 0)], constant_values=GREY)


def cropped_boxes(
    boxes: np.ndarray, labels: np.ndarray, start: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    visible = (boxes - np.tile(start, 2)).clip(0, np.tile(size, 2))
    sides = visible[:, 2:] - visible[:, :2]
    share = sides.prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(min=1e-6)
    least = np.where((sides >= size).any(1), LEAST_OF_LARGE, LEAST_VISIBLE)
    return visible[share > 0], np.where(share >= least, labels, IGNORED)[share > 0]


def _rng(number: int, digest: str) -> np.random.Generator:
    """A view does not depend on the job's seed, so that every job finds its features."""
    return np.random.default_rng([number, *digest.encode()])
