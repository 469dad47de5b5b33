"""Synthetic fog, by the atmospheric scattering model, thickest in the middle of the picture."""

import math

import numpy as np

# The published depth is in pixels, so it is taken at this size, whatever the image's own.
REFERENCE_SIDE = 500
DEPTH_PER_PIXEL = 0.04
AIRLIGHT = 0.5 * 255
TRAINING_DENSITIES = (0.05, 0.14)


def fogged(pixels: np.ndarray, density: float) -> np.ndarray:
    """8-bit (row, column, channel) pixels under fog of this density, which is the model's beta."""
    scale = REFERENCE_SIDE / max(pixels.shape[:2])
    rows, columns = (
        (np.arange(n, dtype=np.float32) + 0.5 - n / 2) * scale for n in pixels.shape[:2]
    )
    depth = math.sqrt(REFERENCE_SIDE) - DEPTH_PER_PIXEL * np.hypot(rows[:, None], columns)
    transmission = np.exp(-density * depth).clip(0, 1)[..., None]
    return np.asarray(pixels * transmission + (AIRLIGHT * (1 - transmission) + 0.5), np.uint8)
