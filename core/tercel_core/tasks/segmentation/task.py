"""Segmentation, as the runs see it."""

from collections import Counter
from collections.abc import Sequence

import torch

from tercel_core.context import Workspace
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import MaskCoding, infer_coding
from tercel_core.data.mask_images import code_of
from tercel_core.data.readers.choice import read_as
from tercel_core.data.readers.dataset_json import named_labels
from tercel_core.data.walk import File
from tercel_core.tasks.base import Setup, Task
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.segmentation import binding, defaults, labels
from tercel_core.tasks.segmentation.model import MaskModel
from tercel_core.tasks.segmentation.profile import Profile
from tercel_core.tasks.segmentation.schema import MaskSpec
from tercel_core.tasks.segmentation.survey import Truth, survey
from tercel_core.tasks.segmentation.workload import MaskWorkload


class Segmentation(Task[Truth, MaskSpec]):
    model = MaskModel
    fewest_classes = 2
    class_values = staticmethod(binding.class_values)
    resolve = staticmethod(defaults.resolve)
    review = staticmethod(labels.review_classes)

    def read(self, files: list[File], spec: MaskSpec, context: Workspace) -> Manifest[Truth]:
        named = {} if spec.classes else named_labels(files)
        coding = _coding(spec.dataset.mask_values or list(named))
        names = spec.classes or list(named.values())
        surveyed = survey(read_as(self.name, files, spec.dataset), context)
        return labels.require_foreground(binding.bound(surveyed, names, coding))

    def read_for(
        self, model: AnyModel, files: list[File], spec: MaskSpec, context: Workspace
    ) -> Manifest[Truth]:
        assert isinstance(model, MaskModel)
        named, manifest = (
            named_labels(files),
            survey(read_as(self.name, files, spec.dataset), context),
        )
        coding = _coding(spec.dataset.mask_values or list(named))
        if names := spec.classes or list(named.values()):
            return labels.keep_known(labels.label(manifest, names, coding), model.classes)
        # Masks that are coded as in training need not show every class to be understood.
        census, trained = labels.total_census(manifest), _coding(model.config.mask_values)
        assert trained
        seen = set(infer_coding(census, None).codes) & set(census.pixels)
        if coding is None and seen <= set(trained.codes):
            coding = trained
        labelled = labels.label(manifest, model.classes, coding)
        return labelled if coding else binding.note_guessed_colours(labelled)

    def count_classes(
        self, manifest: Manifest[Truth], samples: list[Sample[Truth]]
    ) -> Counter[str]:
        return labels.masks_by_class(samples, manifest.classes)

    def prepare(
        self, spec: MaskSpec, manifest: Manifest[Truth], device: torch.device, context: Workspace
    ) -> Setup:
        profile = Profile(manifest.of("train"), manifest.classes)
        inputs = {"takes_volumes": profile.is_volumes, "channels": profile.channels}
        model = self.build(spec, manifest, device, context, **inputs)
        workload = MaskWorkload(model, manifest, spec.train, context)
        model.network.normalize.adopt(spec, workload.examples())
        return Setup(model, workload)


def _coding(values: Sequence[int | str]) -> MaskCoding | None:
    return MaskCoding(tuple(map(code_of, values))) if values else None


TASK = Segmentation()
