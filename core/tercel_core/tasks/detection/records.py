"""A detection model's input and output."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor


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
class Detections:
    """Corners in the original's pixels, the highest score first."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def above(self, thresholds: np.ndarray) -> Self:
        kept = self.scores >= thresholds[self.labels]
        return type(self)(self.boxes[kept], self.scores[kept], self.labels[kept])


@dataclass(frozen=True)
class Candidates:
    """One guess from each cell of each level. Boxes are corners in the input's pixels."""

    logits: Tensor
    boxes: Tensor
    centres: Tensor
    strides: Tensor
