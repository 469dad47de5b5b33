"""One short vector for each image of any task, by which a labelling queue tells images apart."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tercel_core.backbones.backbone import family_of
from tercel_core.backbones.published import CONVNEXT, DEFAULT_BACKBONE, DINO_SMALL
from tercel_core.backbones.weights import find_weights, published_config
from tercel_core.context import Workspace
from tercel_core.data.decoding.intensity import Range
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Sample
from tercel_core.engine.precision import place, resolve_precision
from tercel_core.errors import InvalidInput, TercelError
from tercel_core.tasks.shared_fields import PooledTrain
from tercel_core.tasks.whole_image.candidates import SIZE
from tercel_core.tasks.whole_image.features import StoredFeatures
from tercel_core.tasks.whole_image.model import read_square
from tercel_core.tasks.whole_image.network import PooledSettings
from tercel_core.tasks.whole_image.probe import ProbeNetwork
from tercel_core.tasks.whole_image.records import SquareImage

WIDTH = 512
# The first of these that has weights is used. Without any, images are told apart by colour.
BACKBONES, COLOURS = (CONVNEXT, DINO_SMALL, DEFAULT_BACKBONE), "colours"
COLOUR_SIDE = 12


class Embedder:
    """Its backbone's features are stored as a job's frozen candidates look for them."""

    device = torch.device("cpu")

    def __init__(self, intensity: Range | None, context: Workspace) -> None:
        self._context, (self.name, self._weights) = context, _first_backbone(context)
        self.config = PooledSettings(
            architecture="probe",
            backbone=self.name,
            blocks=family_of(self.name).default_blocks(self.name) if self._weights else None,
            intensity=intensity,
            image_size=SIZE["cpu"] if self._weights else COLOUR_SIDE,
        )

    @cached_property
    def network(self) -> ProbeNetwork:
        network = ProbeNetwork(self.config, 1, self._weights)
        published = published_config(self.name)
        statistics = {"mean": torch.tensor(published.mean), "std": torch.tensor(published.std)}
        network.normalize.load_state_dict(statistics)
        place(network.eval(), self.device)
        return network

    def read(self, source: Source) -> SquareImage:
        return read_square(source, self.config)

    def __call__(self, samples: Sequence[Sample[Any]]) -> np.ndarray:
        if not self._weights:
            pixels = np.stack([self._pixels(sample) for sample in samples]) / np.float32(255)
            return _projected(pixels.reshape(len(samples), -1))
        features = self._stored.of([replace(s, split="train") for s in samples])[1].numpy()
        return _projected(balanced(features, self.network.pooled_widths))

    @cached_property
    def _stored(self) -> StoredFeatures:
        """Its pixels are not stored, as they may be of captured images, which must expire."""
        train = PooledTrain(precision=resolve_precision("auto", self.device))
        return StoredFeatures(self, self.config.image_size, train, self._context, self._pixels)

    def _pixels(self, sample: Sample[Any]) -> np.ndarray:
        """Black for a file that has gone since the check, so that it holds up no other."""
        with suppress(TercelError):
            return self.read(sample.path).pixels
        return np.zeros((self.config.image_size, self.config.image_size, 3), np.uint8)


def balanced(features: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """Each pooling of each layer gets one length. The root keeps single features from ruling."""
    parts = np.split(np.sign(features) * np.sqrt(np.abs(features)), np.cumsum(widths)[:-1], 1)
    return np.concatenate([p / (np.linalg.norm(p, axis=1, keepdims=True) + 1e-9) for p in parts], 1)


def _first_backbone(context: Workspace) -> tuple[str, Path | None]:
    for name in BACKBONES:
        with suppress(InvalidInput):
            return name, find_weights(name, context.weights)
    return COLOURS, None


def _projected(values: np.ndarray) -> np.ndarray:
    """At random, so that a vector does not depend on which other images there are."""
    return np.asarray(values @ _directions(values.shape[1]), np.float16)


@cache
def _directions(width: int) -> np.ndarray:
    return np.random.RandomState(0).standard_normal((width, WIDTH)).astype(np.float32)
