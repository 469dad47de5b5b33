"""The classes' colours, and masks drawn over their images."""

import colorsys

import numpy as np
from scipy import ndimage

from tercel_core.tasks.drawing import Colour

CLASS_COLOURS = [
    (240, 228, 66), (0, 200, 150), (230, 70, 70), (150, 120, 255), (160, 220, 60), (255, 170, 200),
    (0, 220, 230), (180, 130, 70),
]  # fmt: skip
FILL = 0.25


def class_colour(index: int) -> Colour:
    if index <= len(CLASS_COLOURS):
        return CLASS_COLOURS[index - 1]
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, 1))


def outlined(image: np.ndarray, mask: np.ndarray, colours: dict[int, Colour]) -> np.ndarray:
    """A firm outline and a faint fill, so that the anatomy under a mask stays readable."""
    picture = image.astype(np.float32)
    for index, colour in colours.items():
        region = mask == index
        picture[region] += FILL * (colour - picture[region])
        picture[region & ~ndimage.binary_erosion(region, iterations=2)] = colour
    return picture.astype(np.uint8)
