"""From the patches' distances to an image's score and its heat map."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tercel_core.data.decoding.mask_images import channels_of, read_mask_image


def score_of(distances: np.ndarray) -> float:
    """Halfway between the worst patch, for a speck, and the worst two by two, for a blotch."""
    window = np.minimum(distances.shape, 2).tolist()
    return float(distances.max() + sliding_window_view(distances, window).mean((2, 3)).max()) / 2


def enlarged(distances: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(distances).resize(size, Image.Resampling.BILINEAR))


def fault_mask(path: Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """Masks are often blurred at their edges, or saved as JPEG."""
    codes, storage = read_mask_image(path)[:2]
    levels = channels_of(codes.astype(np.int32)).max(2)
    inside = levels > (127 if storage == "lossy" or levels.max() == 255 else 0)
    return np.asarray(Image.fromarray(inside).resize(size)) if size else inside
