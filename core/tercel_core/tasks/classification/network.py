"""A backbone with a linear head on its pooled features."""

from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from tercel_core.backbones.backbone import MAIN_STAGES, Backbone
from tercel_core.data.images import Range
from tercel_core.tasks.normalize import Normalize

# Standardised features are scaled to this length, so that one rate suits backbone and head.
FEATURE_LENGTH = 8.0


class ClassifierSettings(BaseModel):
    backbone: str
    head: Literal["multi_stage", "plain"]
    image_size: int
    intensity: Range | None
    max_error_rate: float | None = None
    # Validation chooses these. Scores are the softmax of the logits over the temperature.
    temperature: float = Field(1.0, gt=0)
    abstain_below: float = 0.0
    is_rate_promised: bool = False


class Classifier(nn.Module):
    # The size that the weights were last trained at, and so the size that they are served at.
    working_size: Tensor

    def __init__(
        self, settings: ClassifierSettings, classes: int, weights: Path | None = None
    ) -> None:
        super().__init__()
        self._multi_stage = settings.head == "multi_stage"
        self.normalize = Normalize(3)
        self.backbone = Backbone(settings.backbone, settings.image_size, weights)
        widths = self.backbone.widths
        width = 2 * sum(widths[-MAIN_STAGES:]) if self._multi_stage else widths[-1]
        # A batch norm follows the features as fine-tuning and larger images shift them.
        self.standardize = nn.BatchNorm1d(width, affine=False) if self._multi_stage else None
        self.linear = nn.Linear(width, classes)
        self.register_buffer("working_size", torch.tensor(settings.image_size))

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.pooled_features(images))

    def classify(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            logits: Tensor = self.linear(self.head_inputs(features))
        return logits

    def pooled_features(self, images: Tensor) -> Tensor:
        return self.pool(self.backbone(self.normalize(images)))

    def pool(self, levels: list[Tensor]) -> Tensor:
        """Early stages see texture and colour, and the root mean square sees small spots."""
        if not self._multi_stage:
            return levels[-1].float().mean((2, 3))
        pooled = []
        for level in levels[-MAIN_STAGES:]:
            values = level.float()
            pooled += [values.mean((2, 3)), (values.square().mean((2, 3)) + 1e-6).sqrt()]
        return torch.cat(pooled, 1)

    def head_inputs(self, features: Tensor) -> Tensor:
        if self.standardize is None:
            return features
        scaled: Tensor = self.standardize(features) * (
            FEATURE_LENGTH / self.linear.in_features**0.5
        )
        return scaled
