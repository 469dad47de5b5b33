"""What a classification architecture supplies."""

from abc import abstractmethod
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import Architecture, ModelSettings
from tercel_core.tasks.classification.head_fit import Labelled


class ClassifierSettings(ModelSettings):
    architecture: str = "linear"
    image_size: int
    max_error_rate: float | None = None
    # Validation chooses these. Scores are the softmax of the logits over the temperature.
    temperature: float = Field(1.0, gt=0)
    abstain_below: float = 0.0
    is_rate_promised: bool = False


class Classifier(Architecture):
    """`backbone` gives feature maps, `pool` makes one vector of them, and `classify` logits."""

    # Whether it has `fit_head`, which gives a first model before any step.
    has_head_fit = False
    # The size that the weights were last trained at, and so the size that they are served at.
    working_size: Tensor

    def __init__(
        self, config: ClassifierSettings, classes: int, weights: Path | None = None
    ) -> None:
        super().__init__(config, classes)
        self.register_buffer("working_size", torch.tensor(config.image_size))

    @abstractmethod
    def pool(self, levels: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def classify(self, features: Tensor) -> Tensor: ...

    def fit_head(self, train: Labelled, weights: Tensor, val: Labelled) -> None:
        raise InvalidInput("invalid_spec", "train.fit_head_first: this network has none. Drop it.")

    def loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        return functional.cross_entropy(logits, labels, label_smoothing=smoothing)

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.pooled_features(images))

    def pooled_features(self, images: Tensor) -> Tensor:
        return self.pool(self.backbone(self.normalize(images)))
