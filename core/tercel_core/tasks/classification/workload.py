"""Classification's batches and loss."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from tercel_core.backbones.backbone import FEWEST_FOR_BATCH_STATISTICS, hold_batch_statistics
from tercel_core.context import Workspace
from tercel_core.data.cache import cached
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.engine.memory import room_for_data
from tercel_core.engine.workload import Batch, Workload
from tercel_core.tasks.augment.colour import blur, jitter_colours
from tercel_core.tasks.augment.geometry import draw_transforms, to_unit_floats, warp
from tercel_core.tasks.classification.features import StoredFeatures
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.classification.network import Classifier
from tercel_core.tasks.classification.records import SquareImage
from tercel_core.tasks.classification.schema import ClassTrain

SIZE_STEP = 32
FULL_SIZE_FROM = 0.8
# The head is fitted to at most so many images, so that a large data set's first model is quick too.
HEAD_IMAGES = {"cpu": 2500, "cuda": 50_000}
HEAD_CPU_SIZE = 128
MOVED_AT_A_TIME = 256


class ClassWorkload(Workload):
    network: Classifier

    def __init__(
        self, model: ClassModel, manifest: Manifest[str], train: ClassTrain, context: Workspace
    ) -> None:
        assert train.image_size
        self.network, self._device = model.network, model.device
        self.backbone = model.network.backbone
        self._train, self._context = train, context
        self._sizes = (train.start_image_size or train.image_size, train.image_size)
        self._samples = manifest.of("train") + manifest.of("val")
        self._training_count = len(manifest.of("train"))
        index = {name: position for position, name in enumerate(model.classes)}
        self._labels = np.array([index[sample.target] for sample in self._samples])
        self.draws = balanced(self._labels[: self._training_count], train.class_balance or 0)
        key = [model.task, train.image_size, manifest.intensity, [s.digest for s in self._samples]]
        self._cache = cached(self._samples, lambda s: (model.read(s.path).pixels,), key, context)
        self._resident = self._moved_to_device()
        self._items = {sample.name: item for item, sample in enumerate(self._samples)}
        shrinks = self._device.type == "cpu" and not self.network.has_fixed_size
        size = min(self._sizes[0], HEAD_CPU_SIZE) if shrinks else self._sizes[0]
        self.features = StoredFeatures(self._pixels_of, size, train.precision, context)
        # Whether the head is fitted to the very features that the review asks for.
        self.keeps_features = False

    def examples(self) -> Iterator[np.ndarray]:
        for item in range(0, self._training_count, math.ceil(self._training_count / 500)):
            yield self._cache[item][0].reshape(-1, 3)[::17].T / 255

    def validation_inputs(self) -> Iterator[SquareImage]:
        for item in range(self._training_count, len(self._samples)):
            yield SquareImage(self._cache[item][0], *self._samples[item].shape)

    def fit_first(self) -> bool:
        if not self._train.fit_head_first:
            return False
        network, most = self.network, HEAD_IMAGES.get(self._device.type, HEAD_IMAGES["cpu"])
        network.eval().working_size.fill_(self.features.size)
        rng = np.random.default_rng(self._train.seed)
        train = _spread_over_classes(self._labels[: self._training_count], most, rng)
        val = _spread_over_classes(self._labels[self._training_count :], most // 4, rng)
        items = np.concatenate([train, val + self._training_count])
        samples, count = [self._samples[item] for item in items], len(train)
        features = self.features.compute(network, samples, "fitting_head")
        if self.keeps_features:
            self.features.keep(samples, features)
        labels = torch.from_numpy(self._labels[items]).to(self._device)
        # Each class weighs as much as it will in fine-tuning, however many of it were taken.
        due = np.bincount(self._labels[: self._training_count], self.draws)[self._labels[train]]
        weights = due / np.bincount(self._labels[train])[self._labels[train]]
        network.fit_head(
            (features[:count], labels[:count]),
            torch.from_numpy(weights).to(features),
            (features[count:], labels[count:]),
        )
        return True

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        labels = torch.from_numpy(self._labels[items])
        if self._resident is None:
            return {"pixels": self._pixels(items), "labels": labels}
        return {"items": torch.from_numpy(items), "labels": labels}

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        spec, size = self._train.augment, size_at(fraction, *self._sizes)
        self.network.working_size.fill_(size)
        pixels = batch["pixels"] if self._resident is None else self._resident[batch["items"]]
        images = to_unit_floats(pixels, size)
        images = warp(images, draw_transforms(spec, rng, len(images)))
        images = blur(jitter_colours(images, spec, rng), spec.blur, rng)
        return {"images": images, "labels": batch["labels"]}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if self._train.frozen_statistics or len(batch["labels"]) < FEWEST_FOR_BATCH_STATISTICS:
            hold_batch_statistics(self.network)
        logits = self.network(batch["images"])
        loss = self.network.loss(logits, batch["labels"], self._train.label_smoothing or 0)
        accuracy = (logits.argmax(1) == batch["labels"]).float().mean()
        return {"loss": loss, "cross_entropy": loss, "accuracy": accuracy}

    def _moved_to_device(self) -> Tensor | None:
        """The training images, where they fit. A step then sends only their positions."""
        first, count = self._cache[0][0], self._training_count
        if count * first.nbytes > room_for_data(self._device):
            return None
        resident = torch.empty((count, *first.shape), dtype=torch.uint8, device=self._device)
        for start in range(0, count, MOVED_AT_A_TIME):
            end = min(count, start + MOVED_AT_A_TIME)
            resident[start:end] = self._pixels(range(start, end))
        return resident

    def _pixels(self, items: Iterable[int]) -> Tensor:
        return torch.from_numpy(np.stack([self._cache[item][0] for item in items]))

    def _pixels_of(self, samples: Iterable[Sample[str]]) -> Tensor:
        return self._pixels(self._items[sample.name] for sample in samples)


def balanced(labels: np.ndarray, strength: float) -> np.ndarray:
    """How often to draw each sample, so that rare classes are seen more in an epoch as long."""
    weights = np.bincount(labels)[labels].astype(float) ** -strength
    return np.asarray(weights / weights.mean())


def size_at(fraction: float, start: int, end: int) -> int:
    """Small images first, which cost a fraction; few distinct sizes, as each has a set-up cost."""
    if fraction >= FULL_SIZE_FROM or start >= end:
        return end
    return start + int((end - start) * (fraction / FULL_SIZE_FROM) ** 2 // SIZE_STEP) * SIZE_STEP


def _spread_over_classes(labels: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Positions of at most `most` samples, taken from each class in turn."""
    turns = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        turns[members] = rng.permutation(len(members))
    return np.sort(np.argsort(turns, kind="stable")[:most])
