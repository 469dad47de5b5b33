"""What a detection architecture supplies."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from torch import Tensor
from torch.nn import functional

from tercel_core.backbones.backbone import MAIN_STAGES, build_backbone
from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import Architecture, ModelSettings
from tercel_core.tasks.detection.decoding import decode
from tercel_core.tasks.detection.loss import detection_losses
from tercel_core.tasks.detection.records import Candidates

Level = TypeVar("Level")
STRIDES = (4, 8, 16, 32)


class DetectorSettings(ModelSettings):
    architecture: str = "pyramid"
    image_size: int
    # For each class, the least score that is reported. Validation chooses them.
    thresholds: list[float] = []  # noqa: RUF012


class Detector(Architecture):
    """A head on a backbone's feature maps. It may replace the loss and the decoding."""

    losses = staticmethod(detection_losses)
    decode = staticmethod(decode)

    def __init__(self, config: DetectorSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        self.backbone = build_backbone(config.backbone, config.image_size, weights)
        if len(self.backbone.widths) < 2:
            raise InvalidInput(
                "unusable_backbone",
                f"'{config.backbone}' gives no feature maps to detect with. Choose another.",
            )
        self.widths = four_levels(self.backbone.widths)

    @abstractmethod
    def detect(self, features: list[Tensor], size: Sequence[int]) -> Candidates: ...

    def forward(self, images: Tensor) -> Candidates:
        return self.detect(self.features(images), images.shape[2:])

    def features(self, images: Tensor) -> list[Tensor]:
        """The backbone's maps for strides 4 to 32."""
        return four_levels(self.backbone(self.normalize(images)))


def four_levels(levels: list[Level]) -> list[Level]:
    """If a backbone has fewer than four levels, as a vision transformer does, repeat its first."""
    return ([levels[0]] * MAIN_STAGES + levels)[-MAIN_STAGES:]


def resized(values: Tensor, shape: Sequence[int]) -> Tensor:
    return (
        values if list(values.shape[2:]) == list(shape) else functional.interpolate(values, shape)
    )
