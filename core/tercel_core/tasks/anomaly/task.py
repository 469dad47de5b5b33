"""Anomaly detection, as the runs see it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tercel_core.context import Workspace
from tercel_core.data.check import Inspected, check_images, digest_of, inspect_all
from tercel_core.data.decoding.regions import other_size
from tercel_core.data.labelled import Decoded
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.choice import read_as
from tercel_core.data.readers.classes.anomaly_folders import Part
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.review import Decision
from tercel_core.tasks.anomaly import defaults
from tercel_core.tasks.anomaly.analyser import MemoryAnalyser
from tercel_core.tasks.anomaly.heat import fault_mask
from tercel_core.tasks.anomaly.model import AnomalyModel
from tercel_core.tasks.anomaly.schema import AnomalySpec
from tercel_core.tasks.anomaly.workload import MemoryWorkload
from tercel_core.tasks.base import Setup, Task


class Anomaly(Task[Part, AnomalySpec]):
    model = AnomalyModel
    propose = staticmethod(defaults.propose)

    def read(self, files: list[File], spec: AnomalySpec, context: Workspace) -> Manifest[Part]:
        def inspect(sample: Sample[Part]) -> Inspected[None]:
            if (mask := sample.target.mask) and (shape := fault_mask(mask).shape) != sample.shape:
                raise other_size(shape, sample.shape)
            return {"target_digest": digest_of(mask) if mask else ""}, None

        manifest = check_images(read_as(self.name, files, spec.dataset), context)
        return inspect_all(manifest, inspect, self.files_of, context)[0]

    def read_added(
        self, files: list[File], spec: AnomalySpec, known: Manifest[Part], context: Workspace
    ) -> Manifest[Part]:
        """Its good images are of the known good kind, whatever their folder is called."""
        manifest = self.read(files, spec, context)
        good = Part(known.classes[0])
        samples = [
            s if _is_faulty(s, manifest) else replace(s, target=good) for s in manifest.samples
        ]
        return replace(manifest, classes=[good.kind, *manifest.classes[1:]], samples=samples)

    def placed(self, manifest: Manifest[Part]) -> Manifest[Part]:
        """Faults teach nothing, so those that would be trained on are tested on."""
        samples = [
            replace(s, split="test") if s.split == "train" and _is_faulty(s, manifest) else s
            for s in manifest.samples
        ]
        return replace(manifest, samples=samples)

    def correct(self, sample: Sample[Part], decision: Decision) -> Sample[Part] | None:
        if decision.action != "relabel":
            return None
        if sample.target and decision.label == sample.target.kind:
            return sample
        return replace(sample, target=Part(str(decision.label)), stratum=str(decision.label))

    def count_classes(self, manifest: Manifest[Part], samples: list[Sample[Part]]) -> Counter[str]:
        return Counter(sample.target.kind for sample in samples)

    def describe(self, sample: Sample[Part], manifest: Manifest[Part]) -> dict[str, Any]:
        kind = sample.target.kind
        return {"classes": [kind], "label": kind, "has_mask": bool(sample.target.mask)}

    def files_of(self, sample: Sample[Part]) -> tuple[Path, ...]:
        return sample.path, *filter(None, [sample.target.mask])

    def decode(
        self, sample: Sample[Part], manifest: Manifest[Part], at_least: int | None = None
    ) -> Decoded:
        decoded = super().decode(sample, manifest, at_least)
        if not sample.target.mask:
            return decoded
        inside = fault_mask(sample.target.mask, decoded.picture(0).size)
        index = min(manifest.classes.index(sample.target.kind), 254)
        return replace(decoded, mask=inside[None].astype(np.uint8) * index)

    def resolve(
        self, spec: AnomalySpec, manifest: Manifest[Part], device: torch.device, context: Workspace
    ) -> AnomalySpec:
        for split in ("train", "val"):
            if all(_is_faulty(sample, manifest) for sample in manifest.of(split)):
                raise InvalidInput(
                    "too_few_samples",
                    f"The split '{split}' has no good image. The memory is made of those in train, "
                    "and the threshold is set on those in val. Add some.",
                )
        return defaults.resolve(spec, manifest, device, context)

    def prepare(
        self, spec: AnomalySpec, manifest: Manifest[Part], device: torch.device, context: Workspace
    ) -> Setup:
        model = self.build(spec, manifest, device, context)
        workload = MemoryWorkload(model, manifest, spec.train, context)
        model.network.normalize.adopt(spec, workload.examples())
        return Setup(model, workload, analyser=MemoryAnalyser(workload))


def _is_faulty(sample: Sample[Part], manifest: Manifest[Part]) -> bool:
    return sample.target.kind != manifest.classes[0]


TASK = Anomaly()
