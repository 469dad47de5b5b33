"""Scores each patch of one feature map, and takes a tag from the few that show it most.

Pooling drowns a small spot. Tags of the whole scene come from the pooled map, as in a probe.
"""

import math
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.backbones.backbone import build_backbone
from tercel_core.backbones.published import CONVNEXT
from tercel_core.backbones.weights import Spec
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.normalize import floored
from tercel_core.tasks.whole_image.linear import FEATURE_LENGTH
from tercel_core.tasks.whole_image.network import FeaturePart, PooledNetwork, PooledSettings

TOP_SHARE, DROPOUT = 0.01, 0.3
HEAD_TRAINING = {
    "lr": 2e-3,
    "weight_decay": 0.1,
    "warmup": 0.1,
    "ema_decay": 0.99,
    "class_balance": 0.25,
}


class Patches(PooledNetwork):
    class Settings(SpecPart):
        hidden: int = Field(128, ge=1, le=4096)

    class_layer, more_class_layers = "output", ("linear",)
    stays_frozen = True
    mean: Tensor
    scale: Tensor
    pooled_mean: Tensor
    pooled_scale: Tensor

    @classmethod
    def resolve(cls, spec: Spec, device: torch.device) -> Spec:
        train = (
            spec.train
            if spec.train.optimizer == "sgd"
            else spec.train.with_defaults(**HEAD_TRAINING)
        )
        return spec.replace(network=spec.network.with_defaults(backbone=CONVNEXT), train=train)

    def __init__(self, config: PooledSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        self.backbone = backbone = build_backbone(
            config.backbone, config.image_size, weights, 3, config.blocks
        )
        # The last stage's cells are too coarse for spots.
        self._level = max(0, len(backbone.widths) - 2)
        self._width = width = backbone.widths[self._level]
        for name, size in {"": width, "pooled_": 2 * width}.items():
            self.register_buffer(f"{name}mean", torch.zeros(size))
            self.register_buffer(f"{name}scale", torch.ones(size))
        self.hidden = nn.Linear(width, self.settings.hidden)
        self.context = nn.Linear(2 * width, self.settings.hidden, bias=False)
        self.output, self.linear = (
            nn.Linear(self.settings.hidden, classes),
            nn.Linear(2 * width, classes),
        )

    def pool(self, levels: list[Tensor]) -> Tensor:
        """The whole map, patch after patch."""
        patches = levels[self._level].float().flatten(2).transpose(1, 2)
        return functional.layer_norm(patches, [self._width]).flatten(1)

    def classify(self, features: Tensor) -> Tensor:
        pooled = (self.summary(features) - self.pooled_mean) * self.pooled_scale
        pooled = functional.dropout(pooled, DROPOUT, self.training)
        kept = functional.dropout(
            self.scale.expand(features.shape[0], 1, -1), DROPOUT, self.training
        )
        patches = (self._patches(features) - self.mean) * kept
        scores = self.output((self.hidden(patches) + self.context(pooled)[:, None]).relu()).float()
        best = scores.topk(math.ceil(TOP_SHARE * int(scores.shape[1])), 1).values
        logits: Tensor = best.mean(1) + self.linear(pooled).float()
        return logits

    def summary(self, features: Tensor) -> Tensor:
        mean = (patches := self._patches(features)).mean(1)
        return torch.cat(
            [mean, (patches.square().mean(1) - mean.square()).clamp(min=1e-6).sqrt()], 1
        )

    def embedding(self, features: Tensor) -> Tensor:
        return self._patches(features).mean(1)

    def adopt_statistics(self, features: Tensor) -> None:
        spread, self.mean[:] = torch.std_mean(self._patches(features), (0, 1), correction=0)
        self.scale[:] = 1 / floored(spread)
        spread, self.pooled_mean[:] = torch.std_mean(self.summary(features), 0, correction=0)
        length = FEATURE_LENGTH / 2 / len(spread) ** 0.5
        self.pooled_scale[:] = length / floored(spread)

    def feature_parts(self) -> list[FeaturePart]:
        name = f"patches {self._level}"
        return [FeaturePart(name, self.backbone, self.pooled_features, is_map=True)]

    def _patches(self, features: Tensor) -> Tensor:
        return features.reshape(features.shape[0], -1, self._width)


ARCHITECTURE = Patches
