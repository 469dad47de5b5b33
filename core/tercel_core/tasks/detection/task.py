"""Detection, as the runs see it."""

from collections import Counter
from dataclasses import replace

import torch

from tercel_core.analysis.corrected_samples import box_within, with_box_decided
from tercel_core.context import Workspace
from tercel_core.data.boxes import Box, Boxes, with_boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.walk import File
from tercel_core.files import fingerprint
from tercel_core.spec.review import Decision
from tercel_core.tasks.base import Setup, Task
from tercel_core.tasks.detection import defaults, labels
from tercel_core.tasks.detection.model import BoxModel
from tercel_core.tasks.detection.schema import BoxSpec
from tercel_core.tasks.detection.workload import BoxWorkload
from tercel_core.tasks.model import AnyModel


class Detection(Task[Boxes, BoxSpec]):
    model = BoxModel
    fewest_classes = 1
    resolve = staticmethod(defaults.resolve)
    review = staticmethod(labels.review_classes)

    def read(self, files: list[File], spec: BoxSpec, context: Workspace) -> Manifest[Boxes]:
        return labels.name_classes(
            labels.checked(read_as(self.name, files, spec.dataset), context), spec.classes
        )

    def read_for(
        self, model: AnyModel, files: list[File], spec: BoxSpec, context: Workspace
    ) -> Manifest[Boxes]:
        manifest = labels.checked(read_as(self.name, files, spec.dataset), context)
        return labels.keep_classes(manifest, model.classes, "Classes that the model lacks")

    def conditions(
        self, spec: BoxSpec, samples: list[Sample[Boxes]]
    ) -> dict[str, list[Sample[Boxes]]]:
        return {
            f"fog {density:g}": [replace(s, target=replace(s.target, fog=density)) for s in samples]
            for density in spec.fog or []
        }

    def correct(self, sample: Sample[Boxes], decision: Decision) -> Sample[Boxes] | None:
        if not decision.box or not (box := box_within(decision, sample.shape[::-1])):
            return None
        boxes = tuple(map(Box._make, with_box_decided(sample.target.boxes, box, decision.action)))
        if boxes == sample.target.boxes:
            return sample
        change = ["without", box] if decision.action == "reject_box" else box
        boxed = with_boxes(sample, boxes, are_relative=False)
        return replace(boxed, target_digest=fingerprint([sample.target_digest, change]))

    def count_classes(
        self, manifest: Manifest[Boxes], samples: list[Sample[Boxes]]
    ) -> Counter[str]:
        return labels.box_counts(samples)

    def prepare(
        self, spec: BoxSpec, manifest: Manifest[Boxes], device: torch.device, context: Workspace
    ) -> Setup:
        model = self.build(spec, manifest, device, context)
        workload = BoxWorkload(model, manifest, spec, context)
        model.network.normalize.adopt(spec, workload.examples())
        return Setup(model, workload)


TASK = Detection()
