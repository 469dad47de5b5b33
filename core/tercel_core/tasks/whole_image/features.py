"""A frozen network's pooled features of the samples, computed once and kept in the cache."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import groupby
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from tercel_core.backbones.weights import state_digest
from tercel_core.context import Workspace
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.feature_store import FeatureStore
from tercel_core.data.manifest import Sample
from tercel_core.engine.memory import in_halves_if_needed
from tercel_core.engine.precision import autocast, exact_inference
from tercel_core.engine.workload import FeaturePass
from tercel_core.files import fingerprint
from tercel_core.hardware import cpu_count
from tercel_core.parallel import map_ahead
from tercel_core.spec.results import Phase
from tercel_core.spec.training import PrecisionName
from tercel_core.tasks.augment.colour import blur, jitter_colours
from tercel_core.tasks.augment.geometry import draw_transforms, to_unit_floats, warp
from tercel_core.tasks.shared_fields import PooledTrain
from tercel_core.tasks.whole_image.network import FeaturePart, PooledNetwork, PooledSettings
from tercel_core.tasks.whole_image.records import SquareImage

# A CPU is quickest on batches that stay in its cache.
BATCH = {"cpu": 8, "cuda": 64}
MAPS_AT_A_TIME = 64
Samples = Sequence[Sample[Any]]


class Featured(Protocol):
    """What has a network, and reads files for it."""

    @property
    def network(self) -> PooledNetwork: ...
    @property
    def config(self) -> PooledSettings: ...
    @property
    def device(self) -> torch.device: ...
    def read(self, source: Source) -> SquareImage: ...


class StoredFeatures:
    """Of the network's weights as they are now. View 0 of an image is the one that is served.

    If the network is going to train, `rebuild` must give one with the present weights.
    """

    def __init__(
        self,
        model: Featured,
        size: int,
        train: PooledTrain,
        context: Workspace,
        pixels: Callable[[Sample[Any]], np.ndarray] | None = None,
        rebuild: Callable[[], PooledNetwork] | None = None,
    ) -> None:
        network, self.size, self._train, self._context = model.network, size, train, context
        self._device, self._network = model.device, cache(rebuild or (lambda: network))
        reading = model.config.model_dump(include={"image_size", "intensity", "decoder"})
        self._pixels = pixels or partial(_read, model, FeatureStore(["squares", reading], context))
        self._stores = [
            FeatureStore(
                [part.name, state_digest(network.normalize, part.module), reading, size], context
            )
            for part in network.feature_parts()
        ]
        self._are_maps = any(part.is_map for part in network.feature_parts())
        self.weights = sum(weight.numel() for weight in network.backbone.parameters())
        self._augmentation = fingerprint(train.augment.model_dump())

    def kept_among(self, samples: Samples, view: int = 0) -> list[Sample[Any]]:
        return [s for s in samples if all(self._name(s, view) in store for store in self._stores)]

    def of(
        self,
        samples: Samples,
        phase: Phase | None = None,
        view: int = 0,
        has_time: Callable[[], bool] = lambda: True,
    ) -> tuple[list[Sample[Any]], Tensor]:
        """Those samples whose features are kept or that there is time for, in their order."""
        rows: list[list[Any]] = [
            [store.get(self._name(s, view)) for store in self._stores] for s in samples
        ]
        lacking = [at for at, row in enumerate(rows) if any(part is None for part in row)]
        for at, part, values in self._computed(samples, rows, lacking, view, phase, has_time):
            self._stores[part].put(self._name(samples[at], view), values)
            rows[at][part] = values
        known = {at: row for at, row in enumerate(rows) if all(part is not None for part in row)}
        whole = (
            np.stack([np.concatenate(row) for row in known.values()]) if known else np.zeros((0, 1))
        )
        return [samples[at] for at in known], torch.from_numpy(whole).float()

    def passes(self, samples: Samples, view: int) -> list[FeaturePass]:
        parts = (samples[at : at + MAPS_AT_A_TIME] for at in range(0, len(samples), MAPS_AT_A_TIME))
        return [
            FeaturePass(
                partial(self.of, part, view=view),
                [(store, self._name(sample, view)) for sample in part for store in self._stores],
            )
            for part in parts
        ]

    def summaries(
        self,
        samples: Samples,
        phase: Phase | None = None,
        has_time: Callable[[], bool] = lambda: True,
    ) -> tuple[list[Sample[Any]], Tensor]:
        """As `of`, with few values for each sample."""
        if not self._are_maps:
            return self.of(samples, phase, 0, has_time)
        known, rows = [], []
        for start in range(0, len(samples), MAPS_AT_A_TIME):
            part, maps = self.of(samples[start : start + MAPS_AT_A_TIME], None, 0, has_time)
            known += part
            rows += [self._network().summary(maps)] if part else []
        return known, torch.cat(rows) if rows else torch.zeros(0, 1)

    def _computed(
        self,
        samples: Samples,
        rows: list[list[np.ndarray | None]],
        lacking: list[int],
        view: int,
        phase: Phase | None,
        has_time: Callable[[], bool],
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each lacking sample's position, a part's number, and that part's features."""
        size = BATCH.get(self._device.type, BATCH["cpu"])
        alike = groupby(
            sorted(lacking, key=lambda at: self._kind(samples[at])),
            lambda at: self._kind(samples[at]),
        )
        runs = [list(run) for _, run in alike]
        batches = [run[start : start + size] for run in runs for start in range(0, len(run), size)]
        read = map_ahead(
            lambda batch: (batch, [self._pixels(samples[at]) for at in batch]), batches, cpu_count()
        )
        with closing(read):
            for batch, pixels in self._context.track(phase, read, len(batches)) if phase else read:
                if not has_time():
                    return
                images = self._seen([samples[at] for at in batch], pixels, view)
                for number, part in enumerate(self._network().eval().feature_parts()):
                    if any(rows[at][number] is None for at in batch):
                        pool = partial(self._pooled, part, self._precision(samples[batch[0]]))
                        found = in_halves_if_needed(pool, list(images))
                        if part.is_map and samples[batch[0]].split != "val":
                            found = [values.astype(np.float16) for values in found]
                        yield from zip(batch, [number] * len(batch), found, strict=True)

    def _pooled(
        self, part: FeaturePart, precision: PrecisionName, images: Sequence[Tensor]
    ) -> list[np.ndarray]:
        with exact_inference(self._device), autocast(precision, self._device):
            return list(part.pool(torch.stack(list(images))).float().cpu().numpy())

    def _seen(self, samples: Samples, pixels: list[np.ndarray], view: int) -> Tensor:
        images = to_unit_floats(torch.from_numpy(np.stack(pixels)).to(self._device), self.size)
        if not view:
            return images
        spec, changed = self._train.augment, []
        # Flips take turns, as so few views should not leave them to chance.
        spec = spec.replace(horizontal_flip=float(bool(spec.horizontal_flip) and view % 2))
        for sample, image in zip(samples, images.split(1), strict=True):
            # Not from the job's seed, so that every job finds a view's features.
            rng = np.random.default_rng([view, *sample.digest.encode()])
            moved = warp(image, draw_transforms(spec, rng, 1))
            changed.append(blur(jitter_colours(moved, spec, rng), spec.blur, rng))
        return torch.cat(changed)

    def _kind(self, sample: Sample[Any]) -> tuple[str, bool]:
        """Only samples of one kind share a batch."""
        return self._precision(sample), self._are_maps and sample.split == "val"

    def _precision(self, sample: Sample[Any]) -> PrecisionName:
        """Validation on stored features must score as the served model does."""
        return "fp32" if sample.split == "val" else self._train.precision

    def _name(self, sample: Sample[Any], view: int) -> str:
        drawn = f"-{view}-{self._augmentation}" if view else ""
        precision, is_exact_map = self._kind(sample)
        return f"{sample.digest}-{precision}{drawn}{'-exact' * is_exact_map}"


def _read(model: Featured, store: FeatureStore, sample: Sample[Any]) -> np.ndarray:
    return store.kept(sample.digest, lambda: model.read(sample.path).pixels).copy()
