"""Distillation for segmentation: a teacher's masks become the labels of further images."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tercel_core.backbones.weights import state_digest
from tercel_core.context import Workspace
from tercel_core.data.cache_space import CacheSpace
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import MaskCoding
from tercel_core.data.readers.pairs import Pair
from tercel_core.engine.precision import exact_inference
from tercel_core.errors import InvalidInput
from tercel_core.files import fingerprint
from tercel_core.tasks.segmentation.model import MaskModel
from tercel_core.tasks.segmentation.survey import Truth, survey
from tercel_core.tasks.teaching import require_lessons


def labelled_by(
    teacher: MaskModel, images: list[Sample[Any]], classes: list[str], context: Workspace
) -> list[Sample[Truth]]:
    """The teacher's further classes become background."""
    if teacher.config.takes_volumes:
        raise InvalidInput("invalid_spec", "teacher: volumes cannot be distilled. Drop it.")
    require_lessons(teacher, classes[1:], images)
    ours = np.array([classes.index(n) if n in classes else 0 for n in teacher.classes], np.uint8)

    def write_masks(folder: Path) -> None:
        for image in context.track("caching", images, len(images)):
            with exact_inference(teacher.device):
                mask = teacher.infer([teacher.read(image.path)])[0].mask[0]
            Image.fromarray(ours[mask]).save(folder / f"{image.digest}.png")

    key = [state_digest(teacher.network), teacher.config.model_dump(), ours.tolist()]
    name = fingerprint(["masks", key, [image.digest for image in images]])
    folder = CacheSpace(context).folder(name, write_masks)
    pairs = [
        Sample(s.name, s.path, Pair(s.path, folder / f"{s.digest}.png", s.name), "train")
        for s in images
    ]
    coding = MaskCoding(tuple(range(len(classes))))
    surveyed = survey(Manifest("mask_folders", [], pairs), context).samples
    return [replace(s, target=replace(s.target, coding=coding)) for s in surveyed]
