"""Trains the decoder on a frozen transformer's maps, computed once for each of a few views."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch

from tercel_core.backbones.weights import state_digest
from tercel_core.data.boxes import Boxes
from tercel_core.data.feature_store import FeatureStore
from tercel_core.data.manifest import Sample
from tercel_core.engine.precision import autocast, exact_inference
from tercel_core.engine.workload import Batch
from tercel_core.files import fingerprint
from tercel_core.spec.training import PrecisionName
from tercel_core.tasks.instance_segmentation.scenes import Scene
from tercel_core.tasks.instance_segmentation.workload import InstanceWorkload, batch_of
from tercel_core.tasks.objects.records import WithMaps


class FrozenWorkload(InstanceWorkload):
    """A view is a crop's place and geometry. Colours still change anew, for the decoder alone."""

    def validation_inputs(self) -> Iterator[WithMaps]:
        """Their maps are exact, so that validation scores as the served model does."""
        for sample in self._manifest.of("val"):
            given = self._model.read(sample.path)
            maps = self._maps(sample, "exact", self._model.padded(given.pixels), "fp32")
            yield WithMaps(given.pixels, given.height, given.width, maps)

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        # More views come in as the run goes on, so that its first steps are quick.
        most = self._train.stored_views or 1
        views = min(most, 1 + int(2 * fraction * most))
        numbers = rng.integers(views, size=len(items))
        scenes = [self._view(item, number) for item, number in zip(items, numbers, strict=True)]
        return batch_of(scenes) | {"views": torch.from_numpy(np.c_[items, numbers])}

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        pixels, precision = batch["images"].cpu().numpy(), self._train.precision
        maps = [
            self._maps(self._samples[item], self._name(number), image, precision)
            for (item, number), image in zip(batch["views"].tolist(), pixels, strict=True)
        ]
        batch = super().augment(batch, rng, fraction)
        batch["maps"] = torch.from_numpy(np.stack(maps)).to(self._model.device)
        return (
            _mirrored(batch) if rng.random() < (self._train.augment.horizontal_flip or 0) else batch
        )

    def _view(self, item: int, number: int) -> Scene:
        """It depends on the image and not on the job's seed, so that later jobs share it."""
        rng = np.random.default_rng([number, *self._samples[item].digest.encode()])
        return Scene(*self._cache[item]).crop(self._canvas, self._train.augment, rng, on_objects=0)

    def _name(self, number: int) -> str:
        return fingerprint([number, self._canvas, self._train.augment.model_dump()])

    def _maps(
        self, sample: Sample[Boxes], view: str, pixels: np.ndarray, precision: PrecisionName
    ) -> np.ndarray:
        def computed() -> np.ndarray:
            network, device = self._model.network, self._model.device
            image = torch.tensor(pixels[None], device=device).permute(0, 3, 1, 2) / 255
            with exact_inference(device), autocast(precision, device):
                maps = network.maps(network.normalize(image))[0][0].permute(1, 2, 0)
            return (maps.float() if view == "exact" else maps.half()).cpu().numpy()

        return self._store.kept(f"{sample.digest}-{view}-{precision}", computed)

    @cached_property
    def _store(self) -> FeatureStore:
        """Opened late, as `init_from` and a resume load their weights after it is built."""
        network = self._model.network
        weights = state_digest(network.normalize, network.backbone)
        key = [self._model.task, weights, self._model.config.blocks, self._reading]
        return FeatureStore(key, self._context)


def _mirrored(batch: Batch) -> Batch:
    """Flipped maps are not the flipped image's, but near enough to teach the decoder."""
    boxes, width = batch["boxes"].clone(), batch["images"].shape[3]
    boxes[..., ::2] = width - boxes[..., ::2].flip(2)
    axes = {"images": 3, "maps": 2, "numbers": 2}
    return batch | {name: batch[name].flip(axis) for name, axis in axes.items()} | {"boxes": boxes}
