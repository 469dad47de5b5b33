"""Pooled features of the samples, kept from the head's fit for the review."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import torch
from torch import Tensor

from tercel_core.context import Reporter
from tercel_core.data.manifest import Sample
from tercel_core.engine.memory import in_halves_if_needed
from tercel_core.engine.precision import autocast
from tercel_core.spec.results import Phase
from tercel_core.spec.training import PrecisionName
from tercel_core.tasks.augment.geometry import to_unit_floats
from tercel_core.tasks.classification.feature_file import FeatureFile
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.classification.network import Classifier

BATCH = 32


class StoredFeatures:
    def __init__(
        self,
        pixels: Callable[[Iterable[Sample[str]]], Tensor],
        size: int,
        precision: PrecisionName,
        context: Reporter,
    ) -> None:
        self._pixels, self.size, self._precision, self._context = pixels, size, precision, context
        self._kept = FeatureFile(context.output)
        self._pretrained: Callable[[], Classifier] | None = None
        self._cost = 1.0

    def take_from(self, pretrained: Callable[[], Classifier], image_size: int) -> None:
        """Take the features from a pretrained backbone, as fine-tuning memorises wrong labels."""
        self._pretrained, self._cost = cache(pretrained), (self.size / image_size) ** 2

    def keep(self, samples: Sequence[Sample[str]], features: Tensor) -> None:
        self._kept.add([sample.digest for sample in samples], features)

    def kept_among(self, samples: Sequence[Sample[str]]) -> list[Sample[str]]:
        return [sample for sample in samples if sample.digest in self._kept]

    def passes_for(self, samples: Sequence[Sample[str]]) -> float:
        return self._cost * (len(samples) - len(self.kept_among(samples)))

    def of(
        self,
        samples: Sequence[Sample[str]],
        trained: ClassModel,
        has_time: Callable[[], bool] = lambda: True,
    ) -> tuple[list[Sample[str]], Tensor]:
        """Those samples whose features are kept or that there is time for, in their order."""
        found = {s.digest: self._kept[s.digest] for s in samples if s.digest in self._kept}
        missing = [sample for sample in samples if sample.digest not in found]
        if missing and has_time():
            network = self._pretrained() if self._pretrained else trained.network
            fresh = self.compute(network, missing, "reviewing", has_time).cpu()
            self.keep(missing[: len(fresh)], fresh)
            found.update(zip((sample.digest for sample in missing), fresh, strict=False))
        known = [sample for sample in samples if sample.digest in found]
        return known, torch.stack([found[s.digest] for s in known]) if known else torch.zeros(0, 1)

    def compute(
        self,
        network: Classifier,
        samples: Sequence[Sample[str]],
        phase: Phase,
        has_time: Callable[[], bool] = lambda: True,
    ) -> Tensor:
        batches = [samples[start : start + BATCH] for start in range(0, len(samples), BATCH)]
        features = []
        for batch in self._context.track(phase, batches, len(batches)):
            features += in_halves_if_needed(partial(self._pooled, network.eval()), batch)
            if not has_time():
                break
        return torch.cat(features)

    def _pooled(self, network: Classifier, samples: Sequence[Sample[str]]) -> list[Tensor]:
        device = network.working_size.device
        images = to_unit_floats(self._pixels(samples).to(device), self.size)
        with torch.no_grad(), autocast(self._precision, device):
            return [network.pooled_features(images)]
