"""Trains only a head, on the stored features of frozen backbones."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tercel_core.context import Workspace
from tercel_core.engine.workload import Batch, FeaturePass, Workload
from tercel_core.tasks.whole_image.features import StoredFeatures
from tercel_core.tasks.whole_image.head import Head, by_turns
from tercel_core.tasks.whole_image.network import PooledNetwork
from tercel_core.tasks.whole_image.records import Pooled

ROWS_AT_A_TIME = 128
# After this share of a budget no further view is begun, as the head needs the rest.
VIEWS_DEADLINE = 0.7


class FrozenWorkload(Workload):
    """With `fit_head_first` the head is fitted in closed form, and no step is taken."""

    network: PooledNetwork

    def __init__(self, head: Head, context: Workspace, starts_afresh: bool) -> None:
        """A head that starts from an earlier model's keeps that one's standardisation."""
        self._starts_afresh = starts_afresh
        self.network, self.backbone = head.model.network, head.model.network.backbone
        self._model, self._head, self._train, self._context = head.model, head, head.train, context
        self._samples = head.manifest.of("train")
        self._labels, self.draws = head.labels(self._samples), head.draws()

    @cached_property
    def features(self) -> StoredFeatures:
        """Opened late, as `init_from` replaces the weights after the workload is built."""
        size = self._model.config.image_size
        return StoredFeatures(self._model, size, self._train, self._context)

    def examples(self) -> Iterator[np.ndarray]:
        for sample in self._samples[:: 1 + len(self._samples) // 100]:
            yield self._model.read(sample.path).pixels.reshape(-1, 3)[::17].T / 255

    def validation_inputs(self) -> Iterator[Pooled]:
        samples = self._head.manifest.of("val")
        for start in range(0, len(samples), ROWS_AT_A_TIME):
            part = samples[start : start + ROWS_AT_A_TIME]
            yield from map(Pooled, self.features.of(part, "validating")[1].numpy())

    def feature_passes(self) -> list[FeaturePass]:
        """Under a budget, only `fit_first` can tell how many further views there is time for."""
        train, passes = self._train, self.features.passes
        samples = by_turns(self._samples, self._head.kind_of)[: train.head_images]
        views = range(1 if train.max_minutes else train.stored_views or 1)
        training = [each for view in views for each in passes(samples, view)]
        return training + passes(self._head.manifest.of("val"), 0)

    @torch.no_grad()
    def fit_first(self) -> bool:
        if not self._train.fit_head_first:
            self._store_views()
            return False
        taken = self._head.fit(self.features, is_final=True)
        losses = self.losses({"features": taken.features, "labels": taken.labels})
        self.final_values = {name: float(value) for name, value in losses.items()}
        return True

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        return {"items": torch.from_numpy(items), "labels": torch.from_numpy(self._labels[items])}

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        samples = [self._samples[item] for item in batch["items"].tolist()]
        view = int(rng.integers(self._train.stored_views or 1))
        if self._train.max_minutes and len(self.features.kept_among(samples, view)) < len(samples):
            view = 0
        rows = self.features.of(samples, view=view)[1]
        return {"features": rows.to(self._model.device), "labels": batch["labels"]}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.network.classify(batch["features"])
        return self._head.losses(logits, batch["labels"])

    def _store_views(self) -> None:
        """Before the first step, so that the schedule's steps are of even length."""
        deadline = VIEWS_DEADLINE * 60 * (self._train.max_minutes or math.inf)
        splits = self._samples + self._head.manifest.of("val"), self._samples
        due = [
            (view, samples[start : start + ROWS_AT_A_TIME // 4])
            for view in range(self._train.stored_views or 1)
            for samples in [splits[bool(view)]]
            for start in range(0, len(samples), ROWS_AT_A_TIME // 4)
        ]
        for view, samples in self._context.track("caching", due, len(due)):
            if not view or self._context.elapsed() < deadline:
                self.features.of(samples, view=view)
        if self._starts_afresh:
            some = self._samples[:: 1 + len(self._samples) // ROWS_AT_A_TIME]
            self.network.adopt_statistics(self.features.of(some)[1].to(self._model.device))
