"""Batches of square images, for a network that trains by steps."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercel_core.backbones.backbone import FEWEST_FOR_BATCH_STATISTICS, hold_batch_statistics
from tercel_core.context import Workspace
from tercel_core.data.cache import cached
from tercel_core.data.manifest import Sample
from tercel_core.engine.memory import room_for_data
from tercel_core.engine.workload import Batch, Workload
from tercel_core.tasks.augment.colour import blur, jitter_colours
from tercel_core.tasks.augment.geometry import draw_transforms, to_unit_floats, warp
from tercel_core.tasks.whole_image.features import StoredFeatures
from tercel_core.tasks.whole_image.head import Head
from tercel_core.tasks.whole_image.model import AnyPooledModel
from tercel_core.tasks.whole_image.network import PooledNetwork
from tercel_core.tasks.whole_image.probe import ProbeNetwork
from tercel_core.tasks.whole_image.records import SquareImage

SIZE_STEP = 32
FULL_SIZE_FROM = 0.8
HEAD_CPU_SIZE = 128
MOVED_AT_A_TIME = 256
UNLABELLED = -1


class SquareWorkload(Workload):
    def __init__(
        self, head: Head, context: Workspace, unlabelled: Sequence[Sample[Any]] = ()
    ) -> None:
        model, manifest, train = head.model, head.manifest, head.train
        assert train.image_size
        self.network, self._device = model.network, model.device
        self.backbone = model.network.backbone
        self._model, self._head, self._train, self._context = model, head, train, context
        self._sizes = (train.start_image_size or train.image_size, train.image_size)
        self._samples = [*manifest.of("train"), *unlabelled, *manifest.of("val")]
        self._training_count = len(manifest.of("train")) + len(unlabelled)
        labels = head.labels(manifest.of("train"))
        unknown = np.full((len(unlabelled), *labels.shape[1:]), UNLABELLED, labels.dtype)
        self._labels = np.concatenate([labels, unknown])
        self.draws = np.append(head.draws(), np.ones(len(unlabelled)))
        key = [model.task, train.image_size, manifest.intensity, [s.digest for s in self._samples]]
        self._cache = cached(self._samples, lambda s: (model.read(s.path).pixels,), key, context)
        self._resident = self._moved_to_device()
        self._items = {sample.digest: item for item, sample in enumerate(self._samples)}
        shrinks = self._device.type == "cpu" and not model.network.has_fixed_size
        # A probe's features at its full size are mostly stored already.
        shrinks &= not isinstance(model.network, ProbeNetwork)
        self._head_size = min(self._sizes[0], HEAD_CPU_SIZE) if shrinks else self._sizes[0]

    def features_of(
        self, model: AnyPooledModel, rebuild: Callable[[], PooledNetwork] | None = None
    ) -> StoredFeatures:
        def pixels(sample: Sample[Any]) -> np.ndarray:
            return self._cache[self._items[sample.digest]][0]

        return StoredFeatures(model, self._head_size, self._train, self._context, pixels, rebuild)

    def examples(self) -> Iterator[np.ndarray]:
        for item in range(0, self._training_count, math.ceil(self._training_count / 500)):
            yield self._cache[item][0].reshape(-1, 3)[::17].T / 255

    def validation_inputs(self) -> Iterator[SquareImage]:
        for item in range(self._training_count, len(self._samples)):
            yield SquareImage(self._cache[item][0], *self._samples[item].shape)

    def fit_first(self) -> bool:
        if self._train.fit_head_first:
            self._head.fit(self.features_of(self._model), is_final=False)
        return bool(self._train.fit_head_first)

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        batch = {"items": torch.from_numpy(items), "labels": torch.from_numpy(self._labels[items])}
        return batch | {"pixels": self._pixels(items)} if self._resident is None else batch

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        spec, size = self._train.augment, size_at(fraction, *self._sizes)
        self._model.network.working_size.fill_(size)
        pixels = batch["pixels"] if self._resident is None else self._resident[batch["items"]]
        images = to_unit_floats(pixels, size)
        images = warp(images, draw_transforms(spec, rng, len(images)))
        images = blur(jitter_colours(images, spec, rng), spec.blur, rng)
        return {"images": images, "labels": batch["labels"], "items": batch["items"]}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        self._hold_statistics(batch)
        return self._head.losses(self._model.network(batch["images"]), batch["labels"])

    def _hold_statistics(self, batch: Batch) -> None:
        if self._train.frozen_statistics or len(batch["labels"]) < FEWEST_FOR_BATCH_STATISTICS:
            hold_batch_statistics(self.network)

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


def size_at(fraction: float, start: int, end: int) -> int:
    """Small images first, which cost a fraction; few distinct sizes, as each has a set-up cost."""
    if fraction >= FULL_SIZE_FROM or start >= end:
        return end
    return start + int((end - start) * (fraction / FULL_SIZE_FROM) ** 2 // SIZE_STEP) * SIZE_STEP
