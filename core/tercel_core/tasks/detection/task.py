"""Detection, as the runs see it."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from tercel_core.analysis.corrected_samples import box_within, boxes_in, with_box_decided
from tercel_core.context import Workspace
from tercel_core.data.boxes import Box, Boxes, with_boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.readers.spellings import spelled_alike
from tercel_core.data.walk import File
from tercel_core.files import fingerprint
from tercel_core.spec.annotations import Annotation
from tercel_core.spec.review import Decision
from tercel_core.tasks.base import Setup, Task
from tercel_core.tasks.detection import candidates, defaults
from tercel_core.tasks.detection.checking import checked
from tercel_core.tasks.detection.frozen_workload import FrozenAnalyser, FrozenWorkload
from tercel_core.tasks.detection.model import BoxModel
from tercel_core.tasks.detection.pseudo_labels import labelled_by
from tercel_core.tasks.detection.schema import BoxSpec
from tercel_core.tasks.detection.tiled_defaults import with_tiles
from tercel_core.tasks.detection.tiled_training import in_tiles
from tercel_core.tasks.detection.workload import BoxWorkload
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.objects import labels


class Detection(Task[Boxes, BoxSpec]):
    model = BoxModel
    fewest_classes = 1
    resolve = staticmethod(partial(with_tiles, defaults.resolve))
    propose = staticmethod(candidates.propose)
    review = staticmethod(labels.review_classes)

    def read(self, files: list[File], spec: BoxSpec, context: Workspace) -> Manifest[Boxes]:
        listed = spelled_alike(read_as(self.name, files, spec.dataset), spec.classes)
        return labels.name_classes(checked(listed, context), spec.classes)

    def read_for(
        self, model: AnyModel, files: list[File], spec: BoxSpec, context: Workspace
    ) -> Manifest[Boxes]:
        listed = spelled_alike(read_as(self.name, files, spec.dataset), model.classes)
        return self.known_to(model, checked(listed, context))

    def known_to(self, model: AnyModel, manifest: Manifest[Boxes]) -> Manifest[Boxes]:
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
        given = [each for each in sample.target.boxes if isinstance(each, Box)]
        boxes = tuple(map(Box._make, with_box_decided(given, box, decision.action)))
        if boxes == sample.target.boxes:
            return sample
        change = ["without", box] if decision.action == "reject_box" else box
        boxed = with_boxes(sample, boxes, are_relative=False)
        return replace(boxed, target_digest=fingerprint([sample.target_digest, change]))

    def annotate(
        self, sample: Sample[Any], annotation: Annotation, classes: list[str]
    ) -> Sample[Boxes]:
        old = sample.target or Boxes(())
        drawn = map(Box._make, boxes_in(annotation, sample.shape[::-1]))
        boxes = (*drawn, *(box for box in old.boxes if box.ignored))
        digest = fingerprint([sample.target_digest, boxes])
        return replace(sample, target=replace(old, boxes=boxes), target_digest=digest)

    def count_classes(
        self, manifest: Manifest[Boxes], samples: list[Sample[Boxes]]
    ) -> Counter[str]:
        return labels.box_counts(samples)

    def prepare(
        self, spec: BoxSpec, manifest: Manifest[Boxes], device: torch.device, context: Workspace
    ) -> Setup:
        model = self.build(spec, manifest, device, context)
        kind = FrozenWorkload if spec.train.stored_views else BoxWorkload
        workload = kind(model, in_tiles(manifest, spec.train), spec, context)
        model.network.normalize.adopt(spec, workload.examples())
        if isinstance(workload, FrozenWorkload):
            return Setup(model, workload, workload.validation_inputs, FrozenAnalyser(workload))
        return Setup(model, workload)

    def prepare_student(
        self,
        spec: BoxSpec,
        manifest: Manifest[Boxes],
        device: torch.device,
        context: Workspace,
        teacher: AnyModel,
        unlabelled: list[Sample[None]],
    ) -> Setup:
        assert isinstance(teacher, BoxModel)
        taught = labelled_by(teacher, unlabelled, manifest.classes, context)
        return self.prepare(
            spec, replace(manifest, samples=manifest.samples + taught), device, context
        )


TASK = Detection()
