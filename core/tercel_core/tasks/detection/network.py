"""What a detection architecture supplies."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor
from torch.nn import functional

from tercel_core.backbones.backbone import MAIN_STAGES, Backbone, build_backbone
from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import Architecture
from tercel_core.tasks.detection.decoding import SUPPRESSION_IOU, decode
from tercel_core.tasks.detection.loss import detection_losses
from tercel_core.tasks.detection.records import Candidates
from tercel_core.tasks.objects.records import Detections, ObjectSettings

Level = TypeVar("Level")
STRIDES = (4, 8, 16, 32)


class DetectorSettings(ObjectSettings):
    architecture: str = "pyramid"
    # The longer side at which a photo is cut into tiles of `image_size`. None or 0: it is not.
    tiled_size: int | None = None


class Detector(Architecture):
    """A head on a backbone's feature maps. It may replace the loss and the decoding."""

    backbone: Backbone
    losses = staticmethod(detection_losses)
    suppression_iou = SUPPRESSION_IOU
    voting_iou: float | None = None
    # Of each side of the input.
    multiple = STRIDES[-1]

    def __init__(self, config: DetectorSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        self.backbone = build_backbone(
            config.backbone, config.image_size, weights, 3, config.blocks
        )
        if len(self.backbone.widths) < 2 and not config.blocks:
            raise InvalidInput(
                "unusable_backbone",
                f"'{config.backbone}' gives no feature maps to detect with. Choose another.",
            )
        self.widths = four_levels(self.backbone.widths)

    @abstractmethod
    def detect(self, features: list[Tensor], size: Sequence[int]) -> Candidates: ...

    def forward(self, images: Tensor) -> Candidates:
        return self.detect(self.features(images), images.shape[2:])

    def detect_from(self, pixels: Tensor, maps: Tensor) -> Candidates:
        """Where `features` are the pixels and one map. Both come channels last, as stored."""
        images = self.normalize(pixels.permute(0, 3, 1, 2).float() / 255)
        return self.detect([images, maps.permute(0, 3, 1, 2).float()], images.shape[2:])

    def decode(
        self, probabilities: Tensor, corners: Tensor, scale: np.ndarray, width: int, height: int
    ) -> Detections:
        return decode(
            probabilities, corners, scale, width, height, self.suppression_iou, self.voting_iou
        )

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
