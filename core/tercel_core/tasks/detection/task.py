"""Detection, as the runs see it."""

from collections import Counter
from dataclasses import replace
from typing import Any

import torch

from tercel_core.backbones.weights import starting_weights
from tercel_core.context import RunContext
from tercel_core.data.boxes import Box, Boxes, with_boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.detection import has_boxes
from tercel_core.data.walk import File
from tercel_core.engine.precision import place
from tercel_core.files import fingerprint
from tercel_core.spec.job import JobSpec
from tercel_core.spec.review import Decision
from tercel_core.tasks.base import AnyModel, Setup, Task
from tercel_core.tasks.detection import defaults, labels
from tercel_core.tasks.detection.model import BoxModel
from tercel_core.tasks.detection.network import DetectorSettings
from tercel_core.tasks.detection.workload import BoxWorkload


class Detection(Task[Boxes]):
    name = BoxModel.task
    metrics = ("map", "map50")
    own_fields = (
        "fog",
        *(f"network.{field}" for field in ("width", "head_depth", "strides")),
        *(f"train.{field}" for field in ("patch_size", "class_balance", "preview_interval")),
        *(f"train.{field}" for field in ("dehaze_weight", "frozen_share")),
        *(f"train.augment.{field}" for field in ("mosaic", "fog")),
    )

    def recognises(self, files: list[File]) -> bool:
        return has_boxes(files)

    def read(self, files: list[File], spec: JobSpec, context: RunContext) -> Manifest[Boxes]:
        return labels.name_classes(labels.read_checked(files, context), spec.classes)

    def read_for(
        self, model: AnyModel, files: list[File], spec: JobSpec, context: RunContext
    ) -> Manifest[Boxes]:
        manifest = labels.read_checked(files, context)
        return labels.keep_classes(manifest, model.classes, "Classes that the model lacks")

    def conditions(
        self, spec: JobSpec, samples: list[Sample[Boxes]]
    ) -> dict[str, list[Sample[Boxes]]]:
        return {
            f"fog {density:g}": [replace(s, target=replace(s.target, fog=density)) for s in samples]
            for density in spec.fog or []
        }

    def correct(self, sample: Sample[Boxes], decision: Decision) -> Sample[Boxes] | None:
        if not decision.box:
            return None
        left, top, right, bottom = map(min, decision.box, sample.shape[::-1] * 2)
        if left >= right or top >= bottom:
            return None
        box = Box(str(decision.label), left, top, right, bottom)
        if box in sample.target.boxes:
            return sample
        boxed = with_boxes(sample, (*sample.target.boxes, box), are_relative=False)
        return replace(boxed, target_digest=fingerprint([sample.target_digest, box]))

    def count_classes(
        self, manifest: Manifest[Boxes], samples: list[Sample[Boxes]]
    ) -> Counter[str]:
        return labels.box_counts(samples)

    def review(self, manifest: Manifest[Boxes]) -> Manifest[Boxes]:
        return labels.review_classes(manifest)

    def resolve(
        self, spec: JobSpec, manifest: Manifest[Boxes], device: torch.device, context: RunContext
    ) -> JobSpec:
        return defaults.resolve(spec, manifest, device, context)

    def prepare(
        self, spec: JobSpec, manifest: Manifest[Boxes], device: torch.device, context: RunContext
    ) -> Setup:
        fields = {**dict(spec.network), **dict(spec.train), "intensity": manifest.intensity}
        settings = DetectorSettings.model_validate(fields)
        weights = starting_weights(spec, context)
        model = BoxModel(manifest.classes, settings, weights)
        model.network.backbone.freeze(spec.network.frozen_stages or 0)
        place(model.network, device)
        workload = BoxWorkload(model, manifest, spec, context)
        model.network.normalize.adopt(spec.train.normalize, settings.backbone, workload.examples())
        return Setup(model, workload)

    def load(self, classes: list[str], settings: dict[str, Any]) -> BoxModel:
        return BoxModel(classes, DetectorSettings.model_validate(settings))
