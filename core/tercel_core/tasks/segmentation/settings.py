"""What a segmentation model's bundle records beside its weights and classes."""

from typing import Literal

from pydantic import BaseModel

from tercel_core.data.images import Range
from tercel_core.spec.training import Plane

LIGHT_UNET = "light_unet"


class SegmenterSettings(BaseModel):
    backbone: str
    dimensions: Literal[2, 3]
    width: int
    context_slices: int

    takes_volumes: bool
    channels: int
    plane: Plane | None
    normalize: str
    window: Range | None
    intensity: Range | None
    # Either each slice is resized to a square of `image_size`, or the scan to `spacing`.
    image_size: int | None
    spacing: list[float] | None
    patch_size: list[int]

    mask_values: list[int | str]
    cross_entropy_weight: float
    dice_weight: float
    class_weights: list[float] | None

    @property
    def patch(self) -> tuple[int, ...]:
        """As (slices, rows, columns)."""
        return (1, *self.patch_size)[-3:]

    @property
    def input_channels(self) -> int:
        return self.channels * (2 * self.context_slices + 1)
