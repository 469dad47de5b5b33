"""A segmentation model's input and output. Masks are (slice, row, column), at original size."""

from dataclasses import dataclass

import numpy as np

from tercel_core.data.decoding.grid import Grid
from tercel_core.tasks.segmentation.preprocess import Voxels


@dataclass(frozen=True)
class Prepared:
    voxels: Voxels
    shape: tuple[int, ...]
    is_volume: bool
    grid: Grid | None
    # Only for scoring. The logits are never whole, so the loss is summed as they pass.
    truth: np.ndarray | None
    # As `Scan` has it.
    cell_size: float | None = None

    def stored_slice(self, index: int) -> int:
        """Where one of the original's slices lies among the resampled voxels."""
        return int((index + 0.5) * self.voxels.stored.shape[1] / self.shape[0])


@dataclass(frozen=True)
class Segmented:
    """The confidence, from 0 to 255, and the loss are known only where the truth was."""

    mask: np.ndarray
    confidence: np.ndarray | None = None
    loss: float | None = None
