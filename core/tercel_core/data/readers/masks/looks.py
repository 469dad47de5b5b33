"""Tells masks from photos by their pixels, from a few of the files."""

from collections.abc import Sequence

import numpy as np

from tercel_core.data.decoding.mask_images import channels_of, read_mask_image
from tercel_core.data.readers.inventory import spread
from tercel_core.data.walk import File
from tercel_core.errors import TercelError

OPENED_FILES = 5
MOST_SIDE = 256
# In a mask, nearly every pixel equals its neighbour, and a few values fill nearly all of it.
FLAT_SHARE, FILLED_SHARE, FILLING_VALUES = 0.75, 0.93, 40
# JPEG blurs a black and white mask by up to so many levels.
BLUR = 24


def codes_of(file: File) -> np.ndarray | None:
    """None if it cannot be read, which the check reports."""
    try:
        return read_mask_image(file.path)[0] if file.path.is_file() else None
    except TercelError:
        return None


def look_like_masks(files: Sequence[File]) -> bool:
    """A mask may be empty, but not all of them."""
    has_content = False
    for file in spread(files, OPENED_FILES):
        if (codes := codes_of(file)) is None:
            continue
        codes = codes[:: 1 + len(codes) // MOST_SIDE]
        if file.suffix in (".jpg", ".jpeg"):
            levels = channels_of(codes[:, :: 1 + codes.shape[1] // MOST_SIDE].astype(np.int32))
            if ((levels < BLUR) | (levels > 255 - BLUR)).mean() < FILLED_SHARE:
                return False
            codes = levels.max(2) > 127
        counts = np.sort(np.unique(codes, return_counts=True)[1])
        is_flat = (codes[:, 1:] == codes[:, :-1]).sum() >= FLAT_SHARE * codes[:, 1:].size
        if not is_flat or counts[-FILLING_VALUES:].sum() < FILLED_SHARE * codes.size:
            return False
        has_content |= len(counts) > 1
    return has_content
