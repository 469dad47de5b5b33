"""Says of each box in an image whether it is right, and if not, in what way it is wrong."""

from dataclasses import dataclass

import numpy as np

from tercel_core.data.boxes import Box
from tercel_core.spec.results import BoxError, BoxErrorKind
from tercel_core.tasks.detection.records import Detections

MATCH_IOU = 0.5
NEAR_IOU = 0.1
UNCLAIMED, EXCUSED = -1, -2


@dataclass(frozen=True)
class Matches:
    correct: np.ndarray
    errors: list[BoxError]

    @property
    def quality(self) -> float:
        return 1 - len(self.errors) / max(1, len(self.errors) + len(self.correct))


def claims(
    truth: tuple[Box, ...], found: Detections, classes: list[str], least_iou: float = MATCH_IOU
) -> np.ndarray:
    """For each found box: the true one that it takes, UNCLAIMED, or EXCUSED by an ignored one."""
    iou, covered = overlaps(found.boxes, truth)
    same = _same_class(truth, found, classes)
    is_ignored = np.array([box.ignored for box in truth], bool)
    free = np.where(same & ~is_ignored & (iou >= least_iou), iou, 0)
    taken = np.where((same & is_ignored & (covered >= least_iou)).any(1), EXCUSED, UNCLAIMED)
    for position in np.flatnonzero(free.any(1)):
        if free[position].any():
            taken[position] = free[position].argmax()
            free[:, taken[position]] = 0
    return taken


def match_boxes(truth: tuple[Box, ...], found: Detections, classes: list[str]) -> Matches:
    taken, same = claims(truth, found, classes), _same_class(truth, found, classes)
    iou = overlaps(found.boxes, truth)[0] * [not box.ignored for box in truth]
    is_open = ~np.isin(np.arange(len(truth)), taken)
    errors = []
    for position in np.flatnonzero(taken == UNCLAIMED):
        close, near = iou[position] >= MATCH_IOU, iou[position] >= NEAR_IOU
        explanations: list[tuple[BoxErrorKind, np.ndarray]] = [
            ("wrong_class", close & ~same[position] & is_open),
            ("duplicate", close & same[position]),
            ("poorly_placed", near & same[position] & is_open),
            ("wrong_class", close & ~same[position]),
        ]
        kind, fitting = next((e for e in explanations if e[1].any()), ("spurious", None))
        meant = None
        if fitting is not None:
            index = int((iou[position] * fitting).argmax())
            meant, is_open[index] = truth[index], False
        errors.append(
            BoxError(
                kind=kind,
                truth=meant.label if meant else None,
                truth_box=list(meant[1:5]) if meant else None,
                prediction=classes[found.labels[position]],
                predicted_box=found.boxes[position].astype(float).round(1).tolist(),
                score=float(found.scores[position]),
            )
        )
    missed = (box for box, lacks in zip(truth, is_open, strict=True) if lacks and not box.ignored)
    errors += [BoxError(kind="missed", truth=box.label, truth_box=list(box[1:5])) for box in missed]
    return Matches(found.boxes[taken >= 0], errors)


def _same_class(truth: tuple[Box, ...], found: Detections, classes: list[str]) -> np.ndarray:
    labels = [classes.index(box.label) if box.label in classes else -1 for box in truth]
    return np.asarray(found.labels[:, None] == np.array(labels, int))


def overlaps(boxes: np.ndarray, truth: tuple[Box, ...]) -> tuple[np.ndarray, np.ndarray]:
    """IoU, and the share of each found box that each true one covers."""
    a, b = boxes[:, None], np.array([box[1:5] for box in truth], float).reshape(1, -1, 4)
    shared = (
        (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
    )
    own, other = ((corners[..., 2:] - corners[..., :2]).prod(2) for corners in (a, b))
    return shared / (own + other - shared + 1e-9), shared / (own + 1e-9)
