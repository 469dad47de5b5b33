"""The classes' colours, and masks drawn over their images."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from tercel_core.spec.instances import Instance
from tercel_core.tasks.drawing import Colour

CLASS_COLOURS = [
    (240, 228, 66), (0, 200, 150), (230, 70, 70), (150, 120, 255), (160, 220, 60), (255, 170, 200),
    (0, 220, 230), (180, 130, 70),
]  # fmt: skip
FILL, INSTANCE_OPACITY = 0.25, 120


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


def paint_instance(
    picture: Image.Image, each: object, shape: Sequence[int], colour: Colour, line: int
) -> None:
    """With a `line` of 0, it is filled."""
    if not isinstance(each, Instance):
        return
    left, top, right, bottom = np.multiply(each[1:5], picture.width / shape[1]).round().astype(int)
    mask = Image.fromarray(each.window(shape[0]).astype(np.uint8) * 255)
    mask = mask.resize((max(1, right - left), max(1, bottom - top)), Image.Resampling.BILINEAR)
    inside = np.asarray(mask) > 127
    rim = inside & ~ndimage.binary_erosion(inside, iterations=line or 1)
    cover = np.where(rim, 255, inside * (0 if line else INSTANCE_OPACITY)).astype(np.uint8)
    picture.paste(colour, (int(left), int(top)), Image.fromarray(cover))
