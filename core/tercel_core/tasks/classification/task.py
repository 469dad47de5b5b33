"""Classification, as the runs see it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from tercel_core.backbones.weights import starting_weights
from tercel_core.context import Workspace
from tercel_core.data.check import check_images
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.walk import File
from tercel_core.engine.precision import place
from tercel_core.spec.review import Decision
from tercel_core.tasks.base import Setup, Task
from tercel_core.tasks.classification import defaults, labels
from tercel_core.tasks.classification.analyser import ClassAnalyser, ClassExplainer
from tercel_core.tasks.classification.architectures.linear import LinearClassifier
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.classification.network import Classifier
from tercel_core.tasks.classification.one_class import or_one_class
from tercel_core.tasks.classification.schema import ClassSpec
from tercel_core.tasks.classification.workload import ClassWorkload
from tercel_core.tasks.model import AnyModel


class Classification(Task[str, ClassSpec]):
    model = ClassModel
    fewest_classes = 2
    resolve = staticmethod(defaults.resolve)
    review = staticmethod(labels.review_classes)

    def read(self, files: list[File], spec: ClassSpec, context: Workspace) -> Manifest[str]:
        listed = read_as(self.name, files, spec.dataset, spec.classes)
        manifest = labels.name_classes(listed, spec.classes)
        return labels.require_two_classes(check_images(manifest, context))

    def read_for(
        self, model: AnyModel, files: list[File], spec: ClassSpec, context: Workspace
    ) -> Manifest[str]:
        read = partial(read_as, self.name, files, spec.dataset, model.classes)
        known = labels.keep_classes(
            or_one_class(read, files, model.classes),
            model.classes,
            "unknown_classes",
            "Classes that the model lacks",
        )
        return check_images(known, context)

    def correct(self, sample: Sample[str], decision: Decision) -> Sample[str] | None:
        if decision.action != "relabel":
            return None
        return replace(sample, target=str(decision.label), stratum=str(decision.label))

    def analyser(self, training: Callable[[], list[Sample[str]]]) -> ClassExplainer:
        return ClassExplainer(training)

    def count_classes(self, manifest: Manifest[str], samples: list[Sample[str]]) -> Counter[str]:
        return Counter(sample.target for sample in samples)

    def prepare(
        self, spec: ClassSpec, manifest: Manifest[str], device: torch.device, context: Workspace
    ) -> Setup:
        model = self.build(spec, manifest, device, context)
        workload = ClassWorkload(model, manifest, spec.train, context)
        model.network.normalize.adopt(spec, workload.examples())
        if weights := starting_weights(spec, context):
            workload.features.take_from(
                partial(_pretrained, model, weights), model.config.image_size
            )
            workload.keeps_features = spec.network.head == "multi_stage"
        analyser = ClassAnalyser(workload.features, manifest)
        return Setup(model, workload, workload.validation_inputs, analyser)


def _pretrained(trained: ClassModel, weights: Path) -> Classifier:
    settings = trained.config.model_copy(update={"head": "multi_stage"})
    network = LinearClassifier(settings, len(trained.classes), weights)
    network.normalize.load_state_dict(trained.network.normalize.state_dict())
    place(network, trained.device)
    return network


TASK = Classification()
