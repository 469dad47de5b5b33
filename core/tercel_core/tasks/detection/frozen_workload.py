"""Trains a detector's head on crops of a frozen transformer's stored maps."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.engine.precision import exact_inference
from tercel_core.engine.workload import Batch, FeaturePass
from tercel_core.tasks.analyser import Analyser, AnalysisInput
from tercel_core.tasks.detection.canvas import GREY
from tercel_core.tasks.detection.stored_maps import StoredMaps
from tercel_core.tasks.detection.views import View, cropped_boxes
from tercel_core.tasks.detection.workload import BoxWorkload, padded_targets
from tercel_core.tasks.objects.records import Resized
from tercel_core.tasks.scorer import AnyScorer

# The share of crops that is put on an object, which then lies in the crop's middle half.
ON_OBJECTS = 0.7
# The head alone takes about this share of a whole prediction's time.
HEAD_SHARE = 0.1
# After this share of a budget no further view is begun, as the head needs the rest.
VIEWS_DEADLINE = 0.5


class FrozenWorkload(BoxWorkload):
    @cached_property
    def maps(self) -> StoredMaps:
        """Opened late, as `init_from` replaces the weights after the workload is built."""
        return StoredMaps(self._model, self._train, self._context)

    def feature_passes(self) -> list[FeaturePass]:
        """Under a budget, only `fit_first` can tell how many further views there is time for."""
        return [
            FeaturePass(partial(self._view, item, number), [self.maps.entry(sample, number)])
            for number in range(1 if self._train.max_minutes else self._train.stored_views or 1)
            for item, sample in enumerate(self._samples)
        ]

    def fit_first(self) -> bool:
        """Computes the maps now, so that the schedule's steps are of even length."""
        views, items = range(1, self._train.stored_views or 1), range(len(self._samples))
        due: list[Callable[[], object]] = [partial(self._view, item, 0) for item in items]
        due += [partial(self.with_maps, sample) for sample in self._manifest.of("val")]
        needed = len(due)
        due += [partial(self._view, item, number) for number in views for item in items]
        deadline = VIEWS_DEADLINE * 60 * (self._train.max_minutes or math.inf)
        for done, compute in enumerate(self._context.track("caching", due, len(due))):
            if done >= needed and self._context.elapsed() > deadline:
                break
            compute()
        return False

    def with_maps(self, sample: Sample[Boxes]) -> Resized:
        return self.maps.added_to(self._model.read_sample(sample, self._manifest), sample)

    def validation_inputs(self) -> Iterator[Resized]:
        return map(self.with_maps, self._manifest.of("val"))

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        pixels, maps, boxes, labels = zip(*(self._crop(item, rng) for item in items), strict=True)
        stacked = {"pixels": np.stack(pixels), "maps": np.stack(maps)}
        return {k: torch.from_numpy(v) for k, v in stacked.items()} | padded_targets(boxes, labels)

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        return batch

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        detector = self._model.network
        found = detector.detect_from(batch["pixels"], batch["maps"])
        shown = batch | {"images": batch["pixels"][:1].permute(0, 3, 1, 2) / 255}
        self._latest = shown, found, None
        values = detector.losses(found, batch["boxes"], batch["labels"])
        return {"loss": values["detection_loss"], **values}

    def _view(self, item: int, number: int) -> tuple[View, np.ndarray, np.ndarray]:
        return self.maps.view(self._samples[item], self._cache[item][2], number)

    def _crop(self, item: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Flipped maps are not the flipped image's, but near enough to teach the head."""
        given, labels, *_ = self._cache[item]
        numbers = list(range(self._train.stored_views or 1))
        if self._train.max_minutes:  # There may have been no time for some.
            numbers[1:] = [n for n in numbers[1:] if self.maps.has(self._samples[item], n)]
        view, pixels, maps = self._view(item, numbers[rng.integers(len(numbers))])
        patch, boxes = self._model.network.multiple, view.boxes(given)
        cells = np.array(self._canvas[::-1]) // patch
        slack = np.maximum(0, maps.shape[1::-1] - cells)
        start = rng.integers(0, slack + 1)
        if len(boxes) and rng.random() < ON_OBJECTS:
            middle = boxes[rng.integers(len(boxes))].reshape(2, 2).mean(0) / patch
            start = (middle - cells * rng.uniform(0.25, 0.75, 2)).round().astype(int).clip(0, slack)
        maps, pixels = (
            _window(maps, start, cells, 0),
            _window(pixels, start * patch, cells * patch, GREY),
        )
        boxes, labels = cropped_boxes(boxes, labels, start * patch, cells * patch)
        spec = self._train.augment
        for axis, probability in enumerate((spec.horizontal_flip, spec.vertical_flip)):
            if rng.random() < (probability or 0):
                maps, pixels = np.flip(maps, 1 - axis), np.flip(pixels, 1 - axis)
                boxes[:, [axis, axis + 2]] = cells[axis] * patch - boxes[:, [axis + 2, axis]]
        return pixels, maps, boxes, labels


class FrozenAnalyser(Analyser):
    """Checks the training labels on the stored maps."""

    def __init__(self, workload: FrozenWorkload) -> None:
        self._workload = workload

    def passes(self, manifest: Manifest[Boxes]) -> float:
        return HEAD_SHARE * super().passes(manifest)

    def scored(self, given: AnalysisInput, samples: list[Sample[Boxes]]) -> AnyScorer:
        scorer = given.model.scorer(given.manifest)
        scorer.expect_label_check()
        for sample in samples:
            read = self._workload.with_maps(sample)
            with exact_inference(given.model.device):
                scorer.add(sample, read, given.model.infer([read])[0])
        return scorer


def _window(values: np.ndarray, start: np.ndarray, size: np.ndarray, fill: int) -> np.ndarray:
    part = values[start[1] : start[1] + size[1], start[0] : start[0] + size[0]]
    lacking = size[::-1] - part.shape[:2]
    if not lacking.any():
        return part
    return np.pad(part, [(0, lacking[0]), (0, lacking[1]), (0, 0)], constant_values=fill)
