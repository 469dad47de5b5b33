"""A classifier's input and output."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SquareImage:
    pixels: np.ndarray
    height: int
    width: int


@dataclass(frozen=True)
class ClassOutput:
    # Before calibration.
    log_probabilities: np.ndarray
    features: np.ndarray
    is_unfamiliar: bool | None
