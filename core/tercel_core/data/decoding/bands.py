"""A picture's values at full depth and in any number of bands, which Pillow cannot hold."""

from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps

from tercel_core.data.decoding.intensity import (
    Range,
    nominal_range,
    sensor_range,
    to_bytes,
    used_range,
)
from tercel_core.data.decoding.signatures import Source, open_binary


@dataclass(frozen=True)
class Bands:
    # As (row, column, band), without alpha.
    values: np.ndarray
    # From 0 to 1.
    opacity: np.ndarray | None = None
    # The range that the file asks to be shown in.
    window: Range | None = None
    orientation: int | None = None
    has_more_frames: bool = False
    is_float: bool = False
    patient: str = ""
    # In square millimetres, if the file states it.
    pixel_area: float | None = None

    @property
    def has_extra_bands(self) -> bool:
        return self.values.shape[2] not in (1, 3)

    def rendered(self, intensity: Range | None) -> tuple[Image.Image, Range | None]:
        """The first band or the first three, upright and in 8 bits, and the range that they use."""
        is_colour = self.values.shape[2] >= 3
        shown, deep_range = self.values[..., :3] if is_colour else self.values[..., 0], None
        if shown.dtype != np.uint8:
            values = np.nan_to_num(shown.astype(np.float32), copy=False, posinf=0, neginf=0)
            deep_range = sensor_range(values, self.is_float) if is_colour else used_range(values)
            scale = intensity or self.window or nominal_range(values, self.is_float)
            shown = to_bytes(values, scale)
        image = Image.fromarray(shown)
        if self.opacity is not None:
            image.putalpha(Image.fromarray(to_bytes(self.opacity, (0, 1))))
        if self.orientation:
            image.getexif()[ExifTags.Base.Orientation] = self.orientation
            image = ImageOps.exif_transpose(image)
        return image, deep_range


def read_deep_png(source: Source, orientation: int | None) -> Bands:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data 16 levels."""
    import imagecodecs

    with open_binary(source) as file:
        values = np.atleast_3d(imagecodecs.png_decode(file.read()))
    if values.shape[2] % 2:
        return Bands(values, orientation=orientation)
    return Bands(values[..., :-1], values[..., -1] / np.float32(65535), orientation=orientation)
