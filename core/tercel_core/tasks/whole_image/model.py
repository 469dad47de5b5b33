"""From a file to a network's outputs for the whole image."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tercel_core.analysis.traits import Traits, look_of
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Sample, Target
from tercel_core.spec.results import BadCase
from tercel_core.tasks.model import Graph, Model
from tercel_core.tasks.scorer import Output
from tercel_core.tasks.whole_image.network import PooledNetwork, PooledSettings
from tercel_core.tasks.whole_image.records import Pooled, SquareImage

PIXELS_PER_BATCH = 16 * 224 * 224


class PooledGraph(Graph):
    network: PooledNetwork
    input_type = torch.uint8

    def __init__(self, network: PooledNetwork) -> None:
        super().__init__(network, {0: "image"}, {"logits": {0: "image"}, "features": {0: "image"}})

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.network.pooled_features(pixels.permute(0, 3, 1, 2).float() / 255)
        return self.network.classify(features), self.network.embedding(features)


class PooledModel(Model[Target, SquareImage, Output]):
    config: PooledSettings
    network: PooledNetwork

    def __init__(self, classes: list[str], config: Any, weights: Path | None = None) -> None:
        super().__init__(classes, config, weights)
        self.batch_size = min(64, max(1, PIXELS_PER_BATCH // self.config.image_size**2))

    def describe(self) -> dict[str, Any]:
        sizes = dict.fromkeys([self.config.image_size, int(self.network.working_size)])
        return {**super().describe(), "resize": list(sizes)}

    def graph(self) -> PooledGraph:
        return PooledGraph(self.network)

    def read(self, source: Source) -> SquareImage:
        return read_square(source, self.config)

    def working_pixels(self, given: SquareImage) -> np.ndarray:
        size = int(self.network.working_size)
        is_ready = size == self.config.image_size
        return given.pixels if is_ready else _squashed(Image.fromarray(given.pixels), size)

    def traits(self, sample: Sample[Target], given: SquareImage) -> Traits:
        return look_of(given.pixels.mean(2, np.float32))

    def outputs(self, inputs: Sequence[SquareImage | Pooled]) -> list[Tensor]:
        """The logits and the embeddings."""
        if stored := [given.features for given in inputs if isinstance(given, Pooled)]:
            rows = torch.from_numpy(np.stack(stored)).to(self.device)
            return [self.network.classify(rows), self.network.embedding(rows)]
        squares = [self.working_pixels(g) for g in inputs if isinstance(g, SquareImage)]
        return self.run(torch.from_numpy(np.stack(squares)).to(self.device))

    @abstractmethod
    def to_explain(self, case: BadCase) -> np.ndarray:
        """A weight for each logit. A mistake's heat map shows the evidence for their sum."""


AnyPooledModel = PooledModel[Any, Any]


def read_square(source: Source, config: PooledSettings) -> SquareImage:
    """Squashed, not cropped: what decides the answer may lie at the edge."""
    picture = read_picture(source, config.intensity, 2 * config.image_size, config.decoder)
    return SquareImage(_squashed(picture.image, config.image_size), picture.height, picture.width)


def _squashed(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))
