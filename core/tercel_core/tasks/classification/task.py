"""Classification, as the runs see it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tercel_core.backbones.weights import starting_weights
from tercel_core.context import RunContext
from tercel_core.data.check import check_images
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.classification import read_classes
from tercel_core.data.walk import File
from tercel_core.engine.precision import place
from tercel_core.spec.job import JobSpec
from tercel_core.spec.review import Decision
from tercel_core.tasks.base import AnyModel, Setup, Task
from tercel_core.tasks.classification import defaults, labels
from tercel_core.tasks.classification.analyser import ClassAnalyser, ClassExplainer
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.classification.network import Classifier, ClassifierSettings
from tercel_core.tasks.classification.workload import ClassWorkload
from tercel_core.tasks.defaults import WARP_FIELDS


class Classification(Task[str]):
    name = ClassModel.task
    metrics = ("accuracy", "macro_f1", "top5", "loss")
    own_fields = (
        *WARP_FIELDS,
        "max_error_rate",
        "network.head",
        "train.start_image_size",
        "train.label_smoothing",
        "train.class_balance",
        "train.fit_head_first",
        "train.frozen_statistics",
    )

    def recognises(self, files: list[File]) -> bool:
        return True

    def read(self, files: list[File], spec: JobSpec, context: RunContext) -> Manifest[str]:
        manifest = labels.name_classes(read_classes(files, spec.dataset), spec.classes)
        return labels.require_two_classes(check_images(manifest, context))

    def read_for(
        self, model: AnyModel, files: list[File], spec: JobSpec, context: RunContext
    ) -> Manifest[str]:
        known = labels.keep_classes(
            read_classes(files, spec.dataset),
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

    def review(self, manifest: Manifest[str]) -> Manifest[str]:
        return labels.review_classes(manifest)

    def resolve(
        self, spec: JobSpec, manifest: Manifest[str], device: torch.device, context: RunContext
    ) -> JobSpec:
        return defaults.resolve(spec, manifest, device, context)

    def prepare(
        self, spec: JobSpec, manifest: Manifest[str], device: torch.device, context: RunContext
    ) -> Setup:
        settings = ClassifierSettings.model_validate(
            {**dict(spec.network), **dict(spec.train), "intensity": manifest.intensity}
        ).model_copy(update={"max_error_rate": spec.max_error_rate})
        weights = starting_weights(spec, context)
        model = ClassModel(manifest.classes, settings, weights)
        model.network.backbone.freeze(spec.network.frozen_stages or 0)
        place(model.network, device)
        workload = ClassWorkload(model, manifest, spec.train, context)
        model.network.normalize.adopt(spec.train.normalize, settings.backbone, workload.examples())
        if weights:
            workload.features.take_from(partial(_pristine, model, weights), settings.image_size)
            workload.keeps_features = settings.head == "multi_stage" and not spec.init_from
        analyser = ClassAnalyser(workload.features, manifest)
        return Setup(model, workload, workload.validation_inputs, analyser)

    def load(self, classes: list[str], settings: dict[str, Any]) -> ClassModel:
        return ClassModel(classes, ClassifierSettings.model_validate(settings))


def _pristine(trained: ClassModel, weights: Path) -> Classifier:
    settings = trained.config.model_copy(update={"head": "multi_stage"})
    network = Classifier(settings, len(trained.classes), weights)
    network.normalize.load_state_dict(trained.network.normalize.state_dict())
    place(network, trained.device)
    return network
