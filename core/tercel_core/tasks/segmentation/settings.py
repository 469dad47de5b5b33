"""What a segmentation model's bundle records beside its weights and classes."""

from typing import Any, Literal

from pydantic import model_validator

from tercel_core.data.decoding.intensity import Range
from tercel_core.spec.training import Plane
from tercel_core.tasks.architecture import ModelSettings

# Both an architecture, and the name of its own encoder as a backbone.
LIGHT_UNET = "light_unet"


def usual_architecture(backbone: str | None) -> str:
    return LIGHT_UNET if backbone in (None, LIGHT_UNET) else "unet"


class SegmenterSettings(ModelSettings):
    dimensions: Literal[2, 3]
    context_slices: int
    mirror_averaging: bool | None = None

    takes_volumes: bool
    channels: int
    plane: Plane | None
    normalize: str
    window: Range | None
    # Either each slice is resized to a square of `image_size`, or the scan to `spacing`.
    image_size: int | None
    spacing: list[float] | None
    patch_size: list[int]

    mask_values: list[int | str]
    cross_entropy_weight: float
    dice_weight: float
    class_weights: list[float] | None

    @model_validator(mode="before")
    @classmethod
    def _name_the_architecture(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Bundles from before architectures had names tell it by their backbone."""
        return {"architecture": usual_architecture(given.get("backbone")), **given}

    @property
    def patch(self) -> tuple[int, ...]:
        """As (slices, rows, columns)."""
        return (1, *self.patch_size)[-3:]

    @property
    def input_channels(self) -> int:
        return self.channels * (2 * self.context_slices + 1)
