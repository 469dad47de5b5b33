"""A classifier's output."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClassOutput:
    # Before calibration.
    log_probabilities: np.ndarray
    features: np.ndarray
    is_unfamiliar: bool | None
