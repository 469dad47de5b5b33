"""The task's defaults, and its batches for the training loop."""

from collections import Counter
from typing import Any

import numpy as np
import torch

from tercel_core.backbones.defaults import with_backbone
from tercel_core.context import Workspace
from tercel_core.data.cache import Record, cached
from tercel_core.data.check import check_images
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.walk import File
from tercel_core.engine.workload import Batch, Workload
from tercel_core.tasks.architecture import with_architecture
from tercel_core.tasks.augment.colour import jitter_colours
from tercel_core.tasks.base import Setup, Task
from tercel_core.tasks.defaults import with_optimiser
from tercel_keypoints.model import PointModel
from tercel_keypoints.reader import Point
from tercel_keypoints.schema import PointSpec


class PointWorkload(Workload):
    network: Any

    def __init__(
        self, model: PointModel, samples: list[Sample[Point]], spec: PointSpec, context: Workspace
    ) -> None:
        def decode(sample: Sample[Point]) -> Record:
            pixels, size = model.read(sample.path)
            return pixels, np.divide(sample.target, size, dtype=np.float32)

        self.network, self.backbone = model.network, model.network.backbone
        self.draws, self._augment = np.ones(len(samples)), spec.train.augment
        key = [model.task, model.config.model_dump(), [(s.digest, s.target) for s in samples]]
        self.cache = cached(samples, decode, key, context)

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        pixels, points = map(np.stack, zip(*(self.cache[item] for item in items), strict=True))
        return {"pixels": torch.from_numpy(pixels), "points": torch.from_numpy(points)}

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        images = batch["pixels"].permute(0, 3, 1, 2).float() / 255
        return {"images": jitter_colours(images, self._augment, rng), "points": batch["points"]}

    def losses(self, batch: Batch) -> Batch:
        return {"loss": self.network.loss(self.network(batch["images"]), batch["points"])}


class Keypoint(Task[Point, PointSpec]):
    model = PointModel

    def read(self, files: list[File], spec: PointSpec, context: Workspace) -> Manifest[Point]:
        return check_images(read_as(self.name, files, spec.dataset), context)

    def count_classes(
        self, manifest: Manifest[Point], samples: list[Sample[Point]]
    ) -> Counter[str]:
        return Counter(point=len(samples))

    def resolve(
        self, spec: PointSpec, manifest: Manifest[Point], device: torch.device, context: Workspace
    ) -> PointSpec:
        spec = with_backbone(with_architecture(spec, "heat_map", device), context)
        train = spec.train.with_defaults(
            epochs=30,
            batch_size=16,
            eval_interval=5,
            image_size=128,
            normalize="backbone",
            hit_radius=0.05,
        )
        return spec.replace(train=with_optimiser(train, spec.network, scratch_rate=1e-2))

    def prepare(
        self, spec: PointSpec, manifest: Manifest[Point], device: torch.device, context: Workspace
    ) -> Setup:
        model = self.build(spec, manifest, device, context)
        workload = PointWorkload(model, manifest.of("train"), spec, context)
        records = (workload.cache[item] for item in range(min(100, len(workload.cache))))
        model.network.normalize.adopt(spec, (r[0].reshape(-1, 3).T / 255 for r in records))
        return Setup(model, workload)


TASK = Keypoint()
