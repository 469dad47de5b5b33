"""Classification, as the runs see it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from tercel_core.context import Workspace
from tercel_core.data.check import check_images
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.walk import File
from tercel_core.spec.review import Decision
from tercel_core.tasks.base import Setup
from tercel_core.tasks.classification import defaults, labels
from tercel_core.tasks.classification.analyser import ClassExplainer, suspects_among
from tercel_core.tasks.classification.head import ClassHead
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.classification.one_class import or_one_class
from tercel_core.tasks.classification.schema import ClassSpec
from tercel_core.tasks.classification.student_workload import StudentWorkload
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.whole_image.candidates import Ladder
from tercel_core.tasks.whole_image.task import PooledTask


class ClassLadder(Ladder):
    distils = True


class Classification(PooledTask[str, ClassSpec]):
    model, head = ClassModel, ClassHead
    check_labels = staticmethod(suspects_among)
    fewest_classes = 2
    resolve = staticmethod(defaults.resolve)
    propose = staticmethod(ClassLadder.propose)
    review = staticmethod(labels.review_classes)

    def read(self, files: list[File], spec: ClassSpec, context: Workspace) -> Manifest[str]:
        listed = read_as(self.name, files, spec.dataset, spec.classes)
        manifest = labels.name_classes(listed, spec.classes)
        return labels.require_two_classes(check_images(manifest, context))

    def read_for(
        self, model: AnyModel, files: list[File], spec: ClassSpec, context: Workspace
    ) -> Manifest[str]:
        read = partial(read_as, self.name, files, spec.dataset, model.classes)
        known = self.known_to(model, or_one_class(read, files, model.classes))
        return check_images(known, context)

    def read_added(
        self, files: list[File], spec: ClassSpec, known: Manifest[str], context: Workspace
    ) -> Manifest[str]:
        return check_images(read_as(self.name, files, spec.dataset), context)

    def known_to(self, model: AnyModel, manifest: Manifest[str]) -> Manifest[str]:
        what = "Classes that the model lacks"
        return labels.keep_classes(manifest, model.classes, "unknown_classes", what)

    def correct(self, sample: Sample[str], decision: Decision) -> Sample[str] | None:
        if decision.action != "relabel":
            return None
        return replace(sample, target=str(decision.label), stratum=str(decision.label))

    def analyser(self, training: Callable[[], list[Sample[str]]]) -> ClassExplainer:
        return ClassExplainer(training)

    def count_classes(self, manifest: Manifest[str], samples: list[Sample[str]]) -> Counter[str]:
        return Counter(sample.target for sample in samples)

    def prepare_student(
        self,
        spec: ClassSpec,
        manifest: Manifest[str],
        device: torch.device,
        context: Workspace,
        teacher: AnyModel,
        unlabelled: list[Sample[None]],
    ) -> Setup:
        assert isinstance(teacher, ClassModel)
        head = ClassHead(self.build(spec, manifest, device, context), manifest, spec.train)
        workload = StudentWorkload(head, context, teacher, unlabelled)
        return self.by_steps(head, workload, spec, context)


TASK = Classification()
