"""Scores each cell of a backbone's finest feature map, and averages the cells' positions."""

from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.backbones.backbone import build_backbone
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.architecture import Architecture
from tercel_core.tasks.layers import layer
from tercel_keypoints.model import PointSettings


class HeatMap(Architecture):
    class Settings(SpecPart):
        channels: int = Field(32, ge=1, le=512)

    class_layer = "output"

    def __init__(self, config: PointSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        self.backbone = backbone = build_backbone(config.backbone, config.image_size, weights)
        self.hidden = layer(2, backbone.widths[0], self.settings.channels)
        self.output = nn.Conv2d(self.settings.channels, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Each image's x and y, as shares of its width and height."""
        logits = self.output(self.hidden(self.backbone(self.normalize(images))[0]))[:, 0].float()
        heat = logits.flatten(1).softmax(1).view_as(logits)
        centres = (torch.arange(heat.shape[1], device=heat.device) + 0.5) / heat.shape[1]
        return (torch.stack([heat.sum(1), heat.sum(2)], 1) * centres).sum(2)

    def loss(self, found: Tensor, points: Tensor) -> Tensor:
        return functional.l1_loss(found, points)


ARCHITECTURE = HeatMap
