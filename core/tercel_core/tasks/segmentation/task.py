"""Segmentation, as the runs see it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from tercel_core.context import Workspace
from tercel_core.data.decoding.mask_images import code_of
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import MaskCoding, infer_coding
from tercel_core.data.readers.choice import read_as
from tercel_core.data.readers.dataset_json import Legend, read_legend
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.tasks.base import Setup, Task
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.segmentation import as_read, binding, candidates, defaults, labels, revised
from tercel_core.tasks.segmentation.model import MaskModel
from tercel_core.tasks.segmentation.profile import Profile
from tercel_core.tasks.segmentation.pseudo_labels import labelled_by
from tercel_core.tasks.segmentation.schema import MaskSpec
from tercel_core.tasks.segmentation.stored_views import StoredViews
from tercel_core.tasks.segmentation.survey import Truth, survey
from tercel_core.tasks.segmentation.workload import MaskWorkload


class Segmentation(Task[Truth, MaskSpec]):
    model = MaskModel
    fewest_classes = 2
    class_values = staticmethod(binding.class_values)
    describe, decode = staticmethod(as_read.describe), staticmethod(as_read.decode)
    label_file, files_of = staticmethod(as_read.label_file), staticmethod(as_read.files_of)
    resolve = staticmethod(defaults.resolve)
    propose = staticmethod(candidates.propose)
    review = staticmethod(labels.review_classes)
    annotate, with_classes = staticmethod(revised.annotate), staticmethod(revised.with_classes)

    def read(self, files: list[File], spec: MaskSpec, context: Workspace) -> Manifest[Truth]:
        listed = read_as(self.name, files, spec.dataset, spec.classes)
        legend = _stated(listed, spec.classes) or _legend(files, spec.classes)
        coding = _coding(spec.dataset.mask_values or list(legend.names))
        names = spec.classes or list(legend.names.values())
        surveyed = survey(listed, context)
        labelled = binding.bound(surveyed, names, coding, legend.ignored)
        return labels.require_foreground(labelled).noting(
            "regions_as_classes",
            "dataset.json has regions of several mask values. Each value is a class of its own",
            legend.regions,
            "To score a region, join its classes in the predicted masks.",
        )

    def read_for(
        self, model: AnyModel, files: list[File], spec: MaskSpec, context: Workspace
    ) -> Manifest[Truth]:
        assert isinstance(model, MaskModel)
        listed = read_as(self.name, files, spec.dataset, model.classes)
        legend = _stated(listed, spec.classes) or read_legend(files)
        named, manifest = legend.names, survey(listed, context)
        coding = _coding(spec.dataset.mask_values or list(named))
        if names := spec.classes or list(named.values()):
            labelled = labels.label(manifest, names, coding, legend.ignored)
            return labels.keep_known(labelled, model.classes)
        # Masks that are coded as in training need not show every class to be understood.
        census, trained = labels.total_census(manifest), _coding(model.config.mask_values)
        assert trained
        seen = set(infer_coding(census, None).codes) & set(census.pixels)
        if coding is None and seen <= set(trained.codes):
            coding = trained
        labelled = labels.label(manifest, model.classes, coding)
        return labelled if coding else binding.note_guessed_colours(labelled)

    def read_added(
        self, files: list[File], spec: MaskSpec, known: Manifest[Truth], context: Workspace
    ) -> Manifest[Truth]:
        """Masks that name no classes of their own are coded as the known ones are."""
        listed = read_as(self.name, files, spec.dataset)
        if _stated(listed, None) or read_legend(files).names:
            return self.read(files, spec, context)
        manifest = survey(listed, context)
        coding = _coding(spec.dataset.mask_values or ()) or MaskCoding(known.mask_codes)
        held = set(labels.total_census(manifest).pixels) - {coding.codes[0]}
        is_coded_alike = not held or not held.isdisjoint(coding.codes)
        return labels.label(manifest, known.classes, coding if is_coded_alike else None)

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
        workload = (StoredViews if spec.train.stored_views else MaskWorkload)(
            model, manifest, spec.train, context
        )
        model.network.normalize.adopt(spec, workload.examples())
        return Setup(model, workload)

    def prepare_student(
        self,
        spec: MaskSpec,
        manifest: Manifest[Truth],
        device: torch.device,
        context: Workspace,
        teacher: AnyModel,
        unlabelled: list[Sample[None]],
    ) -> Setup:
        assert isinstance(teacher, MaskModel)
        taught = labelled_by(teacher, unlabelled, manifest.classes, context)
        return self.prepare(
            spec, replace(manifest, samples=manifest.samples + taught), device, context
        )


def _stated(listed: Manifest[Any], wanted: list[str] | None) -> Legend | None:
    """The format's own names. The spec's classes order and select them, or rename them all."""
    codes = dict(zip(listed.classes, listed.mask_codes, strict=False))
    names = wanted if wanted and codes.keys() >= set(wanted) else list(codes)
    return Legend({codes[name]: name for name in names}) if codes else None


def _legend(files: list[File], classes: list[str] | None) -> Legend:
    """The spec's classes take the place of dataset.json's, but its ignore label still holds."""
    if not classes:
        return read_legend(files)
    with suppress(InvalidInput):
        return Legend(ignored=read_legend(files).ignored)
    return Legend()


def _coding(values: Sequence[int | str]) -> MaskCoding | None:
    return MaskCoding(tuple(map(code_of, values))) if values else None


TASK = Segmentation()
