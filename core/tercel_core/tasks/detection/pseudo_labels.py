"""Distillation for detection: a teacher's boxes become the labels of further images."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tercel_core.backbones.weights import state_digest
from tercel_core.context import Workspace
from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.feature_store import FeatureStore
from tercel_core.data.manifest import Sample
from tercel_core.engine.precision import exact_inference
from tercel_core.files import fingerprint
from tercel_core.tasks.detection.model import BoxModel
from tercel_core.tasks.teaching import require_lessons

# A box with this share of its class's threshold is neither object nor background.
DOUBTFUL = 0.6


def labelled_by(
    teacher: BoxModel, images: list[Sample[Any]], classes: list[str], context: Workspace
) -> list[Sample[Boxes]]:
    require_lessons(teacher, classes, images)
    key = ["boxes", state_digest(teacher.network), teacher.config.model_dump()]
    store, thresholds = FeatureStore(key, context), np.array(teacher.config.thresholds)

    def detect(image: Sample[Any]) -> np.ndarray:
        with exact_inference(teacher.device):
            found = teacher.infer([teacher.read(image.path)])[0].above(DOUBTFUL * thresholds)
        return np.column_stack([found.labels, found.scores < thresholds[found.labels], found.boxes])

    samples = []
    for image in context.track("caching", images, len(images)):
        rows = store.kept(image.digest, partial(detect, image)).tolist()
        named = (Box._make([teacher.classes[int(r[0])], *r[2:], bool(r[1])]) for r in rows)
        boxes = Boxes(tuple(box for box in named if box.label in classes))
        samples.append(replace(image, target=boxes, split="train", target_digest=fingerprint(rows)))
    return samples
