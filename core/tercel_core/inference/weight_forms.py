"""The forms in which an ONNX graph holds a weight. Stored bundles name them, so none may change."""

from collections.abc import Callable

import numpy as np

LARGEST_INT8, SMALLEST_PEAK = 127, 1e-12


def int8_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix in int8, and each column's scale."""
    scales = np.abs(values).max(0).clip(min=SMALLEST_PEAK) / LARGEST_INT8
    return np.rint(values / scales).astype(np.int8), scales


FORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "same": lambda weight: weight,
    "transposed": lambda weight: weight.T,
    "int8": lambda weight: int8_columns(weight.T)[0],
}
