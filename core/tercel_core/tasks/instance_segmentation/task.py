"""Instance segmentation, as the runs see it."""

from collections import Counter
from dataclasses import replace
from typing import Any

import torch

from tercel_core.analysis.corrected_samples import instances_in, with_instance_decided
from tercel_core.context import Workspace
from tercel_core.data.boxes import Boxes
from tercel_core.data.check import Inspected, check_images, inspect_all
from tercel_core.data.instances import UNNAMED, Objects
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.readers.spellings import spelled_alike
from tercel_core.data.walk import File
from tercel_core.files import fingerprint
from tercel_core.spec.annotations import Annotation
from tercel_core.spec.instances import Instance
from tercel_core.spec.review import Decision
from tercel_core.tasks.base import Setup, Task
from tercel_core.tasks.instance_segmentation import defaults
from tercel_core.tasks.instance_segmentation.frozen_workload import FrozenWorkload
from tercel_core.tasks.instance_segmentation.model import InstanceModel
from tercel_core.tasks.instance_segmentation.schema import InstanceSpec
from tercel_core.tasks.instance_segmentation.workload import InstanceWorkload
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.objects import labels


class InstanceSegmentation(Task[Boxes, InstanceSpec]):
    model = InstanceModel
    fewest_classes = 1
    resolve = staticmethod(defaults.resolve)
    propose = staticmethod(defaults.propose)
    review = staticmethod(labels.review_classes)

    def read(self, files: list[File], spec: InstanceSpec, context: Workspace) -> Manifest[Boxes]:
        return labels.name_classes(self._checked(files, spec, spec.classes, context), spec.classes)

    def read_for(
        self, model: AnyModel, files: list[File], spec: InstanceSpec, context: Workspace
    ) -> Manifest[Boxes]:
        return self.known_to(model, self._checked(files, spec, model.classes, context))

    def read_added(
        self, files: list[File], spec: InstanceSpec, known: Manifest[Boxes], context: Workspace
    ) -> Manifest[Boxes]:
        manifest = super().read_added(files, spec, known, context)
        is_unnamed = manifest.classes == [UNNAMED] and len(known.classes) == 1
        return labels.renamed(manifest, {UNNAMED: known.classes[0]}) if is_unnamed else manifest

    def known_to(self, model: AnyModel, manifest: Manifest[Boxes]) -> Manifest[Boxes]:
        return labels.keep_classes(manifest, model.classes, "Classes that the model lacks")

    def correct(self, sample: Sample[Boxes], decision: Decision) -> Sample[Boxes] | None:
        if not decision.box:
            return None
        objects = with_instance_decided(_instances(sample), decision, sample.shape)
        return None if objects is None else replace(sample, **_labelled(objects))

    def annotate(
        self, sample: Sample[Any], annotation: Annotation, classes: list[str]
    ) -> Sample[Boxes]:
        crowds = [each for each in _instances(sample) if each.ignored] if sample.target else []
        return replace(sample, **_labelled(instances_in(annotation, sample.shape) + crowds))

    def count_classes(
        self, manifest: Manifest[Boxes], samples: list[Sample[Boxes]]
    ) -> Counter[str]:
        return labels.box_counts(samples)

    def describe(self, sample: Sample[Boxes], manifest: Manifest[Boxes]) -> dict[str, Any]:
        fields = super().describe(sample, manifest)
        del fields["boxes"]
        objects = (each.fields(sample.shape) for each in _instances(sample) if not each.ignored)
        return fields | {"instances": list(objects)}

    def prepare(
        self,
        spec: InstanceSpec,
        manifest: Manifest[Boxes],
        device: torch.device,
        context: Workspace,
    ) -> Setup:
        model = self.build(spec, manifest, device, context)
        kind = FrozenWorkload if spec.train.stored_views else InstanceWorkload
        workload = kind(model, manifest, spec, context)
        model.network.normalize.adopt(spec, workload.examples())
        at_hand = workload.validation_inputs if isinstance(workload, FrozenWorkload) else None
        return Setup(model, workload, at_hand)

    def _checked(
        self, files: list[File], spec: InstanceSpec, names: list[str] | None, context: Workspace
    ) -> Manifest[Boxes]:
        """With each object's mask drawn at its image's size."""

        def inspect(sample: Sample[Objects]) -> Inspected[int]:
            drawn = list(sample.target.instances(sample.shape))
            return _labelled([each for each in drawn if each]), drawn.count(None)

        listed = check_images(read_as(self.name, files, spec.dataset), context)
        kinds = sorted({getattr(sample.target, "are_pieces", False) for sample in listed.samples})
        key = [listed.format, listed.classes, spec.dataset.label_column, kinds]
        manifest: Manifest[Any]
        manifest, empty = inspect_all(
            listed, inspect, lambda s: (s.path, *s.target.paths), context, key
        )
        if names and len(names) == 1 and manifest.classes == [UNNAMED]:
            manifest = labels.renamed(manifest, {UNNAMED: names[0]})
        return spelled_alike(manifest, names).noting(
            "degenerate_boxes",
            "Objects that cover no pixel of their image are dropped",
            [
                s.name
                for s, count in zip(manifest.samples, empty, strict=True)
                for _ in range(count)
            ],
            "Redraw them.",
        )


def _instances(sample: Sample[Boxes]) -> list[Instance]:
    return [each for each in sample.target.boxes if isinstance(each, Instance)]


def _labelled(objects: list[Instance]) -> dict[str, Any]:
    return {"target": Boxes(tuple(objects)), "target_digest": fingerprint(objects)}


TASK = InstanceSegmentation()
