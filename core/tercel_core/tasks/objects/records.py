"""The input, the output and the settings of a model that finds objects."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tercel_core.spec.instances import Instance
from tercel_core.tasks.architecture import ModelSettings

UNCALIBRATED_THRESHOLD = 0.3


class ObjectSettings(ModelSettings):
    image_size: int
    # For each class, the least score that is reported. Validation chooses them.
    thresholds: list[float] = []  # noqa: RUF012


@dataclass(frozen=True)
class Resized:
    """An image with its longer side at the model's size, and the size that it had."""

    pixels: np.ndarray
    height: int
    width: int

    @property
    def scale(self) -> np.ndarray:
        """What multiplies a box in the original's pixels to give it in these."""
        return np.tile(np.divide(self.pixels.shape[1::-1], (self.width, self.height)), 2)


@dataclass(frozen=True)
class WithMaps(Resized):
    """With a frozen backbone's stored maps of the padded pixels, as (row, column, channel)."""

    maps: np.ndarray


@dataclass(frozen=True)
class Detections:
    """Corners in the original's pixels, the highest score first."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    # Where objects have masks: each one's, and the original's height and width.
    masks: tuple[Instance, ...] | None = None
    shape: tuple[int, ...] = ()

    def above(self, thresholds: np.ndarray) -> Self:
        return self.only(np.flatnonzero(self.scores >= thresholds[self.labels]))

    def shown(self, thresholds: list[float], min_score: float | None) -> Self:
        """A request's `min_score` replaces the model's own thresholds."""
        return self.above(
            np.array(thresholds if min_score is None else [min_score] * len(thresholds))
        )

    def only(self, positions: np.ndarray) -> Self:
        masks = self.masks and tuple(self.masks[at] for at in positions)
        boxes, scores, labels = (a[positions] for a in (self.boxes, self.scores, self.labels))
        return replace(self, boxes=boxes, scores=scores, labels=labels, masks=masks)

    def rle(self, position: int) -> Any:
        return self.masks[position].rle(self.shape) if self.masks else None
