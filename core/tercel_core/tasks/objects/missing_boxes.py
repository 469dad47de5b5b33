"""Objects that a model is sure of, and that have no box."""

from functools import partial

import numpy as np
from PIL import Image

from tercel_core.data.boxes import AnyBox, Box, Boxes
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Sample
from tercel_core.spec.results import BACKGROUND
from tercel_core.spec.review import LabelIssue
from tercel_core.tasks.objects.drawing import SIDE, draw_suggestion
from tercel_core.tasks.objects.matching import overlaps
from tercel_core.tasks.objects.records import Detections, ObjectSettings
from tercel_core.tasks.scorer import Suspect

# A class is trusted at the scores where this share of its held-out boxes is right.
LEAST_PRECISION, FEWEST_HITS = 0.6, 3
# A found box is not new if it has this IoU with a true one, or this share inside one of its class.
SAME_OBJECT_IOU, PART_OF_OBJECT = 0.35, 0.7


def trusted_scores(
    scores: np.ndarray, labels: np.ndarray, hits: np.ndarray, thresholds: list[float]
) -> np.ndarray:
    """For each class, the least score at which a box is suggested; infinite if none is."""
    least = np.full(len(thresholds), np.inf)
    for index, threshold in enumerate(thresholds):
        own = np.flatnonzero((labels == index) & (scores >= threshold))
        own = own[np.argsort(-scores[own], kind="stable")]
        right = hits[own].cumsum()
        holds = (right >= LEAST_PRECISION * np.arange(1, len(own) + 1)) & (right >= FEWEST_HITS)
        if holds.any():
            least[index] = threshold if holds[-1] else scores[own[holds][-1]]
    return least


def missing_boxes(
    sample: Sample[Boxes], believed: Detections, classes: list[str], settings: ObjectSettings
) -> list[Suspect]:
    known, suspects = sample.target.boxes, []
    for at, (score, index) in enumerate(zip(believed.scores, believed.labels, strict=True)):
        iou, covered = (values[0] for values in overlaps(believed.only(np.array([at])), known))
        is_alike = np.array([box.label == classes[index] or box.ignored for box in known], bool)
        if (iou >= SAME_OBJECT_IOU).any() or (covered[is_alike] >= PART_OF_OBJECT).any():
            continue
        # A box may hold another object. A mask that takes in a true one is that one, drawn wider.
        enclosed = iou * covered / np.maximum(covered - iou + iou * covered, 1e-9)
        if believed.masks and (enclosed >= PART_OF_OBJECT).any():
            continue
        rounded = believed.boxes[at].astype(float).round(1).tolist()
        if rounded[0] >= rounded[2] or rounded[1] >= rounded[3]:
            continue
        known += (new := believed.masks[at] if believed.masks else Box(classes[index], *rounded),)
        issue = LabelIssue(
            sample=sample.name,
            split=sample.split,
            kind="missing_box",
            given=BACKGROUND,
            suggested=new.label,
            score=float(score),
            box=rounded,
            rle=believed.rle(at),
        )
        suspects.append(Suspect(issue, partial(_draw, sample, new, settings)))
    return suspects


def _draw(sample: Sample[Boxes], new: AnyBox, settings: ObjectSettings) -> Image.Image:
    picture = read_picture(sample.path, settings.intensity, at_least=SIDE)
    return draw_suggestion(picture.image, picture.width, sample.target.corners(), new[1:5])
