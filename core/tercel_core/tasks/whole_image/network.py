"""What an architecture supplies that answers from an image's pooled features."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor, nn

from tercel_core.tasks.architecture import Architecture, ModelSettings


class PooledSettings(ModelSettings):
    architecture: str = "linear"
    image_size: int
    # The files that further backbones start from. No bundle records them.
    more_weights: list[Path] = Field([], exclude=True)


@dataclass(frozen=True)
class FeaturePart:
    """Some of a network's pooled features. They depend only on `name` and `module`'s weights."""

    name: str
    module: nn.Module
    pool: Callable[[Tensor], Tensor]
    # Whole maps are large, so those of training images are stored in half precision.
    is_map: bool = False


class PooledNetwork(Architecture):
    """`backbone` gives feature maps, `pool` makes one vector of them, and `classify` logits."""

    # Whether its head can be fitted to stored features, which gives a first model before any step.
    has_head_fit = False
    # Whether it is meant for a frozen backbone. Its head then trains on stored features.
    stays_frozen = False
    # The size that the weights were last trained at, and so the size that they are served at.
    working_size: Tensor

    def __init__(self, config: PooledSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        self.register_buffer("working_size", torch.tensor(config.image_size))

    @abstractmethod
    def pool(self, levels: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def classify(self, features: Tensor) -> Tensor: ...

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.pooled_features(images))

    def pooled_features(self, images: Tensor) -> Tensor:
        return self.pool(self.backbone(self.normalize(images)))

    def feature_parts(self) -> list[FeaturePart]:
        """`pooled_features` in parts, each of which is stored for all networks that have it."""
        return [FeaturePart(f"{type(self).__name__} {self.settings}", self, self.pooled_features)]

    def adopt_statistics(self, features: Tensor) -> None:
        """If its head standardises features, do so as these training samples' call for."""

    def summary(self, features: Tensor) -> Tensor:
        """What labels are checked by. A network whose features are whole maps pools them here."""
        return features

    def embedding(self, features: Tensor) -> Tensor:
        """Those of the features by which `unfamiliar` compares images."""
        return features


class LinearHeaded(PooledNetwork):
    """Its head is one linear layer on standardised features."""

    class_layer = "linear"
    has_head_fit = True
    linear: nn.Linear

    @abstractmethod
    def head_inputs(self, features: Tensor) -> Tensor: ...

    def classify(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            logits: Tensor = self.linear(self.head_inputs(features))
        return logits
