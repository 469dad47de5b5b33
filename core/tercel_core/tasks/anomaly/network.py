"""What an anomaly architecture supplies: patch features, to compare with a memory of good ones."""

from abc import abstractmethod
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor, nn

from tercel_core.backbones.backbone import Backbone, build_backbone
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.architecture import Architecture, ModelSettings

# The nearest count in full, and the weights of the next fall to nothing.
FULL_NEIGHBOURS, NEIGHBOURS = 5, 10
# The mean and the deviation that each image is given, on a scale from 0 to 1.
BRIGHTNESS, CONTRAST = 0.45, 0.2


class AnomalySettings(ModelSettings):
    # The side of a square with as many pixels as an image gets.
    image_size: int
    false_alarm_rate: float
    # Validation chooses it.
    threshold: float = 1.0


class Memory(nn.Module):
    """Good patches, with each feature in units of its deviation."""

    mean: Tensor
    scale: Tensor
    # For each patch, a number for the image that it came from.
    owners: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.patches = nn.Parameter(torch.ones(size, width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("owners", torch.zeros(size, dtype=torch.int64))

    def forward(self, features: Tensor, without: int | None = None) -> Tensor:
        """The distance from the mean of the nearest few, which is steadier than from one of them.

        `features` are channels last. Patches of the owner `without` are not used.
        """
        values, lengths = (features - self.mean) * self.scale, self.patches.square().sum(1)
        if without is not None:
            lengths = lengths.masked_fill(self.owners == without, 1e9)
        nearness = values @ self.patches.T - lengths / 2
        nearness, nearest = nearness.topk(min(NEIGHBOURS, len(self.owners)))
        # The last has next to no weight, or rounding that swaps it would change the answer.
        margins = nearness - nearness[..., -1:] + 1e-3
        weights = torch.minimum(margins, margins[..., :FULL_NEIGHBOURS][..., -1:])[..., None]
        mean = (self.patches[nearest] * weights).sum(-2) / weights.sum(-2)
        return (values - mean).square().sum(-1).sqrt()


class AnomalyNetwork(Architecture):
    class Settings(SpecPart):
        memory_size: int = Field(ge=1, le=1_000_000, description="How many patches are kept.")
        equalise: bool = Field(True, description="Whether exposure is taken out of each image.")

    class_layer = "memory"
    backbone: Backbone

    def __init__(self, config: AnomalySettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        self.backbone = build_backbone(
            config.backbone, config.image_size, weights, 3, config.blocks
        )
        # Of each side of the input.
        self.multiple = self.backbone.patch_size(config.backbone) or 16
        self.memory = Memory(self.settings.memory_size, self.patch_width())

    @abstractmethod
    def patch_width(self) -> int: ...

    @abstractmethod
    def patches(self, levels: list[Tensor]) -> Tensor:
        """From the backbone's maps to one, as (image, channel, row, column)."""

    def features(self, pixels: Tensor) -> Tensor:
        """Both are channels last, and the pixels are bytes."""
        images = pixels.permute(0, 3, 1, 2).float() / 255
        if self.settings.equalise:
            images = images - images.mean((1, 2, 3), keepdim=True)
            spread = (images.square().mean((1, 2, 3), keepdim=True) + 1e-4).sqrt()
            images = BRIGHTNESS + CONTRAST * images / spread
        return self.patches(self.backbone(self.normalize(images))).permute(0, 2, 3, 1).float()

    def forward(self, pixels: Tensor) -> Tensor:
        distances: Tensor = self.memory(self.features(pixels))
        return distances
