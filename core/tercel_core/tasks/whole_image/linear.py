"""A backbone with a linear head on its pooled features."""

from pathlib import Path

import torch
from torch import Tensor, nn

from tercel_core.backbones.backbone import MAIN_STAGES, Backbone, build_backbone
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.whole_image.network import FeaturePart, LinearHeaded, PooledSettings

# Standardised features are scaled to this length, so that one rate suits backbone and head.
FEATURE_LENGTH = 8.0


class LinearNetwork(LinearHeaded):
    class Settings(SpecPart):
        head: str = "multi_stage"

    def __init__(self, config: PooledSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        self._multi_stage = self.settings.head == "multi_stage"
        self.backbone: Backbone = build_backbone(
            config.backbone, config.image_size, weights, 3, config.blocks
        )
        widths = self.backbone.widths
        width = 2 * sum(widths[-MAIN_STAGES:]) if self._multi_stage else widths[-1]
        # A batch norm follows the features as fine-tuning and larger images shift them.
        self.standardize = nn.BatchNorm1d(width, affine=False) if self._multi_stage else None
        self.linear = nn.Linear(width, classes)

    def pool(self, levels: list[Tensor]) -> Tensor:
        """Early stages see texture and colour, and the root mean square sees small spots."""
        if not self._multi_stage:
            return levels[-1].float().mean((2, 3))
        pooled = []
        for level in levels[-MAIN_STAGES:]:
            values = level.float()
            pooled += [values.mean((2, 3)), (values.square().mean((2, 3)) + 1e-6).sqrt()]
        return torch.cat(pooled, 1)

    def feature_parts(self) -> list[FeaturePart]:
        name = f"linear {self.settings.head} {self.backbone.blocks}"
        return [FeaturePart(name, self.backbone, self.pooled_features)]

    def adopt_statistics(self, features: Tensor) -> None:
        if self.standardize:
            variance, mean = torch.var_mean(features, 0, correction=0)
            statistics = {"running_mean": mean, "running_var": variance}
            self.standardize.load_state_dict(statistics, strict=False)

    def head_inputs(self, features: Tensor) -> Tensor:
        if self.standardize is None:
            return features
        scaled: Tensor = self.standardize(features) * (
            FEATURE_LENGTH / self.linear.in_features**0.5
        )
        return scaled
