"""Instance segmentation's batches and loss."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from tercel_core.backbones.backbone import hold_batch_statistics
from tercel_core.context import Workspace
from tercel_core.data.boxes import Boxes
from tercel_core.data.cache import cached
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.engine.workload import Batch, Workload
from tercel_core.tasks.augment.colour import blur, jitter_colours
from tercel_core.tasks.instance_segmentation.loss import vote_losses
from tercel_core.tasks.instance_segmentation.model import InstanceModel
from tercel_core.tasks.instance_segmentation.scenes import Scene
from tercel_core.tasks.instance_segmentation.schema import InstanceSpec
from tercel_core.tasks.objects.labels import balanced_draws

# With fewer crops in a pass, pretrained norms do better on the statistics that they came with.
FEWEST_TO_RELEARN_STATISTICS = 8


class InstanceWorkload(Workload):
    def __init__(
        self,
        model: InstanceModel,
        manifest: Manifest[Boxes],
        spec: InstanceSpec,
        context: Workspace,
    ) -> None:
        self.network, self.backbone = model.network, model.network.backbone
        self._model, self._manifest, self._context = model, manifest, context
        self._train, self._is_pretrained = spec.train, spec.network.pretrained
        self._samples, self._canvas = manifest.of("train"), spec.train.patch_size or []
        self.draws = balanced_draws(self._samples, spec.train.class_balance or 0)
        self._reading = model.config.model_dump(
            include={"image_size", "image_scale", "intensity", "decoder"}
        )
        digests = [(sample.digest, sample.target_digest) for sample in self._samples]
        key = [model.task, self._reading, model.classes, digests]
        self._cache = cached(self._samples, self._scene, key, context)

    def examples(self) -> Iterator[np.ndarray]:
        for item in range(0, len(self._cache), math.ceil(len(self._cache) / 200)):
            yield self._cache[item][0].reshape(-1, 3)[::61].T / 255

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        scenes = (Scene(*self._cache[item]) for item in items)
        return batch_of([scene.crop(self._canvas, self._train.augment, rng) for scene in scenes])

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        spec, images = self._train.augment, batch["images"].permute(0, 3, 1, 2).float() / 255
        return batch | {"images": blur(jitter_colours(images, spec, rng), spec.blur, rng)}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        network = self._model.network
        if self._is_pretrained and len(batch["images"]) < FEWEST_TO_RELEARN_STATISTICS:
            hold_batch_statistics(self.backbone)
        pixels = network.normalize(batch["images"])
        maps = [batch["maps"].permute(0, 3, 1, 2).float()] if "maps" in batch else None
        votes = network.vote(pixels, maps or network.maps(pixels))
        return vote_losses(votes, batch["numbers"], batch["boxes"], batch["labels"])

    def _scene(self, sample: Sample[Boxes]) -> Scene:
        return Scene.of(self._model.read(sample.path), sample.target, self._model.classes)


def batch_of(scenes: Sequence[Scene]) -> Batch:
    most = max(len(scene.labels) for scene in scenes)

    def padded(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, np.zeros((most - len(rows), *rows.shape[1:]), rows.dtype)])

    arrays = {
        "images": [scene.pixels for scene in scenes],
        "numbers": [scene.numbers.astype(np.int64) for scene in scenes],
        "boxes": [padded(scene.boxes()) for scene in scenes],
        "labels": [padded(scene.labels) for scene in scenes],
    }
    return {name: torch.from_numpy(np.stack(rows)) for name, rows in arrays.items()}
