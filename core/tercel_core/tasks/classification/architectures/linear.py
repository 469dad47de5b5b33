"""A backbone with a linear head on its pooled features."""

from pathlib import Path

import torch
from torch import Tensor, nn

from tercel_core.backbones.backbone import MAIN_STAGES, build_backbone
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.classification.head_fit import Labelled, fit_linear
from tercel_core.tasks.classification.network import Classifier, ClassifierSettings

# Standardised features are scaled to this length, so that one rate suits backbone and head.
FEATURE_LENGTH = 8.0


class LinearClassifier(Classifier):
    class Settings(SpecPart):
        head: str = "multi_stage"

    class_layer = "linear"
    has_head_fit = True

    def __init__(
        self, config: ClassifierSettings, classes: int, weights: Path | None = None
    ) -> None:
        super().__init__(config, classes)
        self._multi_stage = self.settings.head == "multi_stage"
        self.backbone = build_backbone(config.backbone, config.image_size, weights)
        widths = self.backbone.widths
        width = 2 * sum(widths[-MAIN_STAGES:]) if self._multi_stage else widths[-1]
        # A batch norm follows the features as fine-tuning and larger images shift them.
        self.standardize = nn.BatchNorm1d(width, affine=False) if self._multi_stage else None
        self.linear = nn.Linear(width, classes)

    def classify(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            logits: Tensor = self.linear(self.head_inputs(features))
        return logits

    def pool(self, levels: list[Tensor]) -> Tensor:
        """Early stages see texture and colour, and the root mean square sees small spots."""
        if not self._multi_stage:
            return levels[-1].float().mean((2, 3))
        pooled = []
        for level in levels[-MAIN_STAGES:]:
            values = level.float()
            pooled += [values.mean((2, 3)), (values.square().mean((2, 3)) + 1e-6).sqrt()]
        return torch.cat(pooled, 1)

    def fit_head(self, train: Labelled, weights: Tensor, val: Labelled) -> None:
        if self.standardize:
            variance, mean = torch.var_mean(train[0], 0, correction=0)
            statistics = {"running_mean": mean, "running_var": variance}
            self.standardize.load_state_dict(statistics, strict=False)
        train, val = ((self.head_inputs(features), labels) for features, labels in (train, val))
        fit_linear(self.linear, train, weights, val)

    def head_inputs(self, features: Tensor) -> Tensor:
        if self.standardize is None:
            return features
        scaled: Tensor = self.standardize(features) * (
            FEATURE_LENGTH / self.linear.in_features**0.5
        )
        return scaled


ARCHITECTURE = LinearClassifier
