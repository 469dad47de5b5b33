"""A picture reduced to a few grey values, which is enough to recognise its copies."""

import numpy as np
from PIL import Image

from tercel_core.data.decoding.images import Picture

SIDE = 16
# A JPEG that is decoded at less than this has lost detail that the thumbnail needs.
LEAST_DECODED = 24


def thumbnail_of(picture: Picture) -> bytes:
    # A JPEG is reduced by a power of two, and its last pixels may then lie partly outside it.
    scale = 1 << ((picture.width - 1) // picture.image.width).bit_length()
    return _reduced(
        picture.image.convert("L"), picture.width / scale, picture.height / scale
    ).tobytes()


def thumbnail_of_plane(values: np.ndarray) -> bytes:
    """For values from 0 to 255."""
    image = Image.fromarray(values.astype(np.uint8))
    return _reduced(image, *image.size).tobytes()


def _reduced(image: Image.Image, width: float, height: float) -> Image.Image:
    box = (0, 0, min(width, image.width), min(height, image.height))
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box, reducing_gap=4)
