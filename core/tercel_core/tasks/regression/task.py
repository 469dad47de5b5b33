"""Regression, as the runs see it."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tercel_core.context import Workspace
from tercel_core.data.check import check_images, copies_that_differ
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.review import Decision
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.regression.head import ValueHead, suspects_among
from tercel_core.tasks.regression.model import ValueModel
from tercel_core.tasks.regression.settings import statistics_of
from tercel_core.tasks.shared_fields import PooledSpec
from tercel_core.tasks.whole_image import defaults
from tercel_core.tasks.whole_image.candidates import Ladder
from tercel_core.tasks.whole_image.task import PooledTask

# A generated split spreads each of so many ranges of the target over all sides.
MOST_STRATA, SAMPLES_PER_STRATUM = 10, 20
# Zooming changes sizes and counts, which are often what is measured.
AUGMENTATION = {"zoom": 0.05, "shift": 0.02}


class Regression(PooledTask[float, PooledSpec]):
    model, head = ValueModel, ValueHead
    check_labels = staticmethod(suspects_among)
    propose = staticmethod(Ladder.propose)

    def read(self, files: list[File], spec: PooledSpec, context: Workspace) -> Manifest[float]:
        """Its one class is the column's name."""
        if spec.classes and spec.classes[1:]:
            raise InvalidInput(
                "invalid_spec",
                "classes: an image has one number. Name its column in dataset.label_column.",
            )
        return self._checked(files, spec, spec.classes, context)

    def read_for(
        self, model: AnyModel, files: list[File], spec: PooledSpec, context: Workspace
    ) -> Manifest[float]:
        return self._checked(files, spec, model.classes, context)

    def read_added(
        self, files: list[File], spec: PooledSpec, known: Manifest[float], context: Workspace
    ) -> Manifest[float]:
        return self._checked(files, spec, known.classes, context)

    def correct(self, sample: Sample[float], decision: Decision) -> Sample[float] | None:
        if decision.value is None:
            return None
        return replace(sample, target=decision.value, target_digest=repr(decision.value))

    def count_classes(
        self, manifest: Manifest[float], samples: list[Sample[float]]
    ) -> Counter[str]:
        return Counter({manifest.classes[0]: len(samples)})

    def review(self, manifest: Manifest[float]) -> Manifest[float]:
        return manifest.noting(
            "conflicting_labels",
            "Copies of an image have different values",
            copies_that_differ(manifest, lambda sample: sample.target),
            "Keep one copy of each.",
        )

    def resolve(
        self, spec: PooledSpec, manifest: Manifest[float], device: torch.device, context: Workspace
    ) -> PooledSpec:
        if len({sample.target for sample in manifest.of("train")}) < 2:
            raise InvalidInput(
                "too_few_classes",
                f"All training images have the same {manifest.classes[0]}, so a model would give "
                "every image that answer. Add others, or set dataset.label_column.",
            )
        # Drawing rare values more often would bias every answer towards them.
        train = spec.train.with_defaults(class_balance=0.0)
        train = train.replace(augment=train.augment.with_defaults(**AUGMENTATION))
        return defaults.resolve(spec.replace(train=train), manifest, device, context)

    def build(
        self,
        spec: PooledSpec,
        manifest: Manifest[float],
        device: torch.device,
        context: Workspace,
        **of_the_data: Any,
    ) -> Any:
        statistics = statistics_of([sample.target for sample in manifest.of("train")])
        return super().build(spec, manifest, device, context, **statistics, **of_the_data)

    def _checked(
        self, files: list[File], spec: PooledSpec, names: list[str] | None, context: Workspace
    ) -> Manifest[float]:
        """A column of the known name is read if there is one."""
        named = spec.dataset.with_defaults(label_column=names and names[0])
        try:
            listed = read_as(self.name, files, named)
        except InvalidInput as error:
            if error.code != "unknown_column":
                raise
            listed = read_as(self.name, files, spec.dataset)
        manifest = check_images(listed, context)
        values = [sample.target for sample in manifest.samples]
        strata = min(MOST_STRATA, 1 + len(values) // SAMPLES_PER_STRATUM)
        edges = np.quantile(values, np.arange(1, strata) / strata)
        samples = [
            replace(s, stratum=str(edges.searchsorted(s.target)), target_digest=repr(s.target))
            for s in manifest.samples
        ]
        return replace(manifest, classes=names or manifest.classes, samples=samples)


TASK = Regression()
