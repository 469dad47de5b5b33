"""What an instance segmentation architecture supplies."""

from abc import abstractmethod
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from tercel_core.backbones.backbone import Backbone, build_backbone
from tercel_core.tasks.architecture import Architecture
from tercel_core.tasks.objects.records import ObjectSettings


class InstanceSettings(ObjectSettings):
    image_scale: float


class Votes(NamedTuple):
    """What each cell says of the object that it lies on. All are (image, channel, row, column)."""

    # For each pixel, and not each cell: the logit that it lies on an object.
    foreground: Tensor
    # The object's corners, in the input's pixels.
    boxes: Tensor
    # The logit of that box's IoU with the true one.
    quality: Tensor
    logits: Tensor


class InstanceNetwork(Architecture):
    backbone: Backbone
    # Of each side of the input.
    multiple: int

    def __init__(self, config: InstanceSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        self.backbone = build_backbone(
            config.backbone, config.image_size, weights, 3, config.blocks
        )

    @abstractmethod
    def vote(self, pixels: Tensor, maps: list[Tensor]) -> Votes:
        """From normalised pixels and their `maps`."""

    def maps(self, pixels: Tensor) -> list[Tensor]:
        """A plain transformer's are all of one size, and are joined."""
        levels: list[Tensor] = self.backbone(pixels)
        return [torch.cat(levels, 1)] if self.backbone.blocks else levels

    def forward(self, images: Tensor) -> Votes:
        return self.vote(pixels := self.normalize(images), self.maps(pixels))
