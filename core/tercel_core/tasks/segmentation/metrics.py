"""Dice, IoU and HD95 of one class in one image or volume."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree


@dataclass(frozen=True)
class Agreement:
    dice: float
    iou: float
    hd95: float
    # One side is empty.
    is_miss: bool = False


def agreement(
    truth: np.ndarray, predicted: np.ndarray, spacing: tuple[float, ...]
) -> Agreement | None:
    """Compare two boolean masks. None where both are empty, which says nothing of a model."""
    sizes = np.count_nonzero(truth), np.count_nonzero(predicted)
    if not all(sizes):
        # The image's diagonal, which no distance exceeds, so that a miss never improves a mean.
        diagonal = float(np.linalg.norm(np.multiply(truth.shape, spacing)))
        return Agreement(0.0, 0.0, diagonal, is_miss=True) if any(sizes) else None
    (box,) = ndimage.find_objects((truth | predicted).view(np.uint8))
    truth, predicted = truth[box], predicted[box]
    shared, total = int(np.count_nonzero(truth & predicted)), int(sum(sizes))
    return Agreement(
        2 * shared / total, shared / (total - shared), _hd95(truth, predicted, spacing)
    )


def _hd95(first: np.ndarray, second: np.ndarray, spacing: tuple[float, ...]) -> float:
    """The larger of the two directed 95th percentiles of distances between the surfaces."""
    one, other = (np.argwhere(m & ~ndimage.binary_erosion(m)) * spacing for m in (first, second))
    directed = (KDTree(b, balanced_tree=False).query(a)[0] for a, b in ((one, other), (other, one)))
    return max(float(np.percentile(distances, 95)) for distances in directed)
