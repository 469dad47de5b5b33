"""Segmentation, as the runs see it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from tercel_core.backbones.backbone import Backbone
from tercel_core.backbones.weights import starting_weights
from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import MaskCoding, infer_coding
from tercel_core.data.mask_images import code_of
from tercel_core.data.readers.dataset_json import named_labels
from tercel_core.data.readers.mask_folders import has_mask_pairs, read_mask_folders
from tercel_core.data.readers.synapse import has_array_files, read_synapse
from tercel_core.data.walk import File
from tercel_core.engine.precision import place
from tercel_core.spec.job import JobSpec
from tercel_core.tasks.base import AnyModel, Setup, Task
from tercel_core.tasks.defaults import WARP_FIELDS
from tercel_core.tasks.segmentation import defaults, labels
from tercel_core.tasks.segmentation.model import MaskModel
from tercel_core.tasks.segmentation.profile import Profile
from tercel_core.tasks.segmentation.settings import SegmenterSettings
from tercel_core.tasks.segmentation.survey import Truth, survey
from tercel_core.tasks.segmentation.workload import MaskWorkload


class Segmentation(Task[Truth]):
    name = MaskModel.task
    metrics = ("dice", "iou", "hd95", "loss")
    normalisations = (*Task.normalisations, "zscore", "ct")
    own_fields = (
        *WARP_FIELDS,
        "dataset.mask_values",
        *(f"network.{field}" for field in ("dimensions", "width", "context_slices")),
        *(f"train.{field}" for field in ("patch_size", "spacing", "plane", "window")),
        *(f"train.{field}" for field in ("foreground_share", "preview_interval")),
        *(f"train.{field}" for field in ("cross_entropy_weight", "dice_weight", "class_weights")),
    )

    def recognises(self, files: list[File]) -> bool:
        return has_array_files(files) or has_mask_pairs(files)

    def read(self, files: list[File], spec: JobSpec, context: RunContext) -> Manifest[Truth]:
        named = {} if spec.classes else named_labels(files)
        coding = _coding(spec.dataset.mask_values or list(named))
        names = spec.classes or list(named.values())
        return labels.require_foreground(labels.label(_surveyed(files, context), names, coding))

    def read_for(
        self, model: AnyModel, files: list[File], spec: JobSpec, context: RunContext
    ) -> Manifest[Truth]:
        assert isinstance(model, MaskModel)
        named, manifest = named_labels(files), _surveyed(files, context)
        coding = _coding(spec.dataset.mask_values or list(named))
        if named:
            return labels.keep_known(
                labels.label(manifest, list(named.values()), coding), model.classes
            )
        # Masks that are coded as in training need not show every class to be understood.
        census, trained = labels.total_census(manifest), _coding(model.config.mask_values)
        assert trained
        seen = set(infer_coding(census, None).codes) & set(census.pixels)
        if coding is None and seen <= set(trained.codes):
            coding = trained
        return labels.label(manifest, model.classes, coding)

    def count_classes(
        self, manifest: Manifest[Truth], samples: list[Sample[Truth]]
    ) -> Counter[str]:
        return labels.masks_by_class(samples, manifest.classes)

    def review(self, manifest: Manifest[Truth]) -> Manifest[Truth]:
        return labels.review_classes(manifest)

    def resolve(
        self, spec: JobSpec, manifest: Manifest[Truth], device: torch.device, context: RunContext
    ) -> JobSpec:
        return defaults.resolve(spec, manifest, device, context)

    def prepare(
        self, spec: JobSpec, manifest: Manifest[Truth], device: torch.device, context: RunContext
    ) -> Setup:
        profile = Profile(manifest.of("train"), manifest.classes)
        inputs = {"takes_volumes": profile.is_volumes, "channels": profile.channels}
        fields = {**dict(spec.dataset), **dict(spec.network), **dict(spec.train), **inputs}
        settings = SegmenterSettings.model_validate({**fields, "intensity": manifest.intensity})
        weights = starting_weights(spec, context)
        model = MaskModel(manifest.classes, settings, weights)
        if isinstance(model.network.encoder, Backbone):
            model.network.encoder.freeze(spec.network.frozen_stages or 0)
        place(model.network, device)
        workload = MaskWorkload(model, manifest, spec.train, context)
        model.network.normalize.adopt(settings.normalize, settings.backbone, workload.examples())
        return Setup(model, workload)

    def load(self, classes: list[str], settings: dict[str, Any]) -> MaskModel:
        return MaskModel(classes, SegmenterSettings.model_validate(settings))


def _surveyed(files: list[File], context: RunContext) -> Manifest[Truth]:
    return survey(
        read_synapse(files) if has_array_files(files) else read_mask_folders(files), context
    )


def _coding(values: Sequence[int | str]) -> MaskCoding | None:
    return MaskCoding(tuple(map(code_of, values))) if values else None
