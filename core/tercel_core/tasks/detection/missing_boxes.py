"""Objects that a detector is sure of, and that have no box."""

from functools import partial

import numpy as np
from PIL import Image

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Sample
from tercel_core.spec.results import BACKGROUND
from tercel_core.spec.review import LabelIssue
from tercel_core.tasks.detection.drawing import SIDE, draw_suggestion
from tercel_core.tasks.detection.matching import overlaps
from tercel_core.tasks.detection.network import DetectorSettings
from tercel_core.tasks.detection.records import Detections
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
    sample: Sample[Boxes], believed: Detections, classes: list[str], settings: DetectorSettings
) -> list[Suspect]:
    known, suspects = sample.target.boxes, []
    for corners, score, index in zip(believed.boxes, believed.scores, believed.labels, strict=True):
        iou, covered = (values[0] for values in overlaps(corners[None], known))
        is_alike = np.array([box.label == classes[index] or box.ignored for box in known], bool)
        if (iou >= SAME_OBJECT_IOU).any() or (covered[is_alike] >= PART_OF_OBJECT).any():
            continue
        rounded = corners.astype(float).round(1).tolist()
        if rounded[0] >= rounded[2] or rounded[1] >= rounded[3]:
            continue
        known += (new := Box(classes[index], *rounded),)
        issue = LabelIssue(
            sample=sample.name,
            split=sample.split,
            kind="missing_box",
            given=BACKGROUND,
            suggested=new.label,
            score=float(score),
            box=rounded,
        )
        suspects.append(Suspect(issue, partial(_draw, sample, new, settings)))
    return suspects


def _draw(sample: Sample[Boxes], new: Box, settings: DetectorSettings) -> Image.Image:
    picture = read_picture(sample.path, settings.intensity, at_least=SIDE)
    return draw_suggestion(picture.image, picture.width, sample.target.corners(), new[1:5])
