"""How 16-bit and float values become 8 bits."""

import numpy as np

Range = tuple[float, float]

USUAL_SCALES = (255, 4095, 65535)
SENSOR_SCALES = (255, 1023, 4095, 16383, 65535)


def to_bytes(values: np.ndarray, intensity: Range) -> np.ndarray:
    low, high = intensity
    scaled = (values - low) * (255 / max(high - low, 1e-12))
    return np.asarray(scaled.clip(0, 255).round(), np.uint8)


def nominal_range(values: np.ndarray, is_float: bool) -> Range:
    """For a model that has no range of its own: the smallest usual scale that holds the values."""
    return _holding((float(values.min()), float(values.max())), USUAL_SCALES, is_float)


def used_range(values: np.ndarray) -> Range:
    # Percentiles, so that a few hot pixels do not darken a whole data set.
    low, high = np.percentile(values.flat[:: max(1, values.size // 1_000_000)], [0.01, 99.99])
    return float(low), float(high)


def sensor_range(values: np.ndarray, is_float: bool) -> Range:
    """For colour, whose hues would shift if black were anything but zero."""
    return _holding(used_range(values), SENSOR_SCALES, is_float)


def _holding(used: Range, scales: tuple[int, ...], is_float: bool) -> Range:
    low, high = min(0.0, used[0]), used[1]
    if low < 0 and is_float:  # No usual scale has negative floats.
        return low, high
    return low, next((scale for scale in (1,) * is_float + scales if high <= scale), high)
