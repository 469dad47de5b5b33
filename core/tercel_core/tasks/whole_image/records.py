"""The input of a model that answers for a whole image."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SquareImage:
    pixels: np.ndarray
    height: int
    width: int


@dataclass(frozen=True)
class Pooled:
    """An image's stored features, in place of its pixels."""

    features: np.ndarray
