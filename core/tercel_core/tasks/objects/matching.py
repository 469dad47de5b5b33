"""Says of each object in an image whether it is right, and if not, in what way it is wrong."""

from dataclasses import dataclass

import numpy as np
from faster_coco_eval.core.mask import iou as mask_iou

from tercel_core.data.boxes import AnyBox
from tercel_core.spec.instances import Instance
from tercel_core.spec.results import BoxError, BoxErrorKind
from tercel_core.tasks.objects.records import Detections

MATCH_IOU = 0.5
NEAR_IOU = 0.1
UNCLAIMED, EXCUSED = -1, -2


@dataclass(frozen=True)
class Matches:
    correct: np.ndarray
    errors: list[BoxError]
    # Where objects have masks: the right ones, and each error's true and found one.
    correct_masks: list[Instance]
    error_masks: list[tuple[AnyBox | None, Instance | None]]

    @property
    def quality(self) -> float:
        return 1 - len(self.errors) / max(1, len(self.errors) + len(self.correct))


def claims(
    truth: tuple[AnyBox, ...], found: Detections, classes: list[str], least_iou: float = MATCH_IOU
) -> np.ndarray:
    """For each found box: the true one that it takes, UNCLAIMED, or EXCUSED by an ignored one."""
    iou, covered = overlaps(found, truth)
    same = _same_class(truth, found, classes)
    is_ignored = np.array([box.ignored for box in truth], bool)
    free = np.where(same & ~is_ignored & (iou >= least_iou), iou, 0)
    taken = np.where((same & is_ignored & (covered >= least_iou)).any(1), EXCUSED, UNCLAIMED)
    for position in np.flatnonzero(free.any(1)):
        if free[position].any():
            taken[position] = free[position].argmax()
            free[:, taken[position]] = 0
    return taken


def match_boxes(truth: tuple[AnyBox, ...], found: Detections, classes: list[str]) -> Matches:
    taken, same = claims(truth, found, classes), _same_class(truth, found, classes)
    iou = overlaps(found, truth)[0] * [not box.ignored for box in truth]
    is_open = ~np.isin(np.arange(len(truth)), taken)
    errors, pairs = [], list[tuple[AnyBox | None, Instance | None]]()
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
        pairs.append((meant, found.masks[position] if found.masks else None))
        errors.append(
            BoxError(
                kind=kind,
                truth=meant.label if meant else None,
                truth_box=list(meant[1:5]) if meant else None,
                prediction=classes[found.labels[position]],
                predicted_box=found.boxes[position].astype(float).round(1).tolist(),
                score=float(found.scores[position]),
                rle=found.rle(int(position)) if kind == "spurious" else None,
            )
        )
    missed = [box for box, lacks in zip(truth, is_open, strict=True) if lacks and not box.ignored]
    errors += [BoxError(kind="missed", truth=box.label, truth_box=list(box[1:5])) for box in missed]
    right = found.only(np.flatnonzero(taken >= 0))
    pairs += [(box, None) for box in missed]
    return Matches(right.boxes, errors, [*(right.masks or ())], pairs)


def _same_class(truth: tuple[AnyBox, ...], found: Detections, classes: list[str]) -> np.ndarray:
    labels = [classes.index(box.label) if box.label in classes else -1 for box in truth]
    return np.asarray(found.labels[:, None] == np.array(labels, int))


def overlaps(found: Detections, truth: tuple[AnyBox, ...]) -> tuple[np.ndarray, np.ndarray]:
    """IoU, and the share of each found object that each true one covers."""
    if found.masks and truth:
        ours = [each.rle(found.shape) for each in found.masks]
        theirs = [each.rle(found.shape) for each in truth if isinstance(each, Instance)]
        iou, covered = (mask_iou(ours, theirs, [is_crowd] * len(theirs)) for is_crowd in (0, 1))
        return np.asarray(iou), np.asarray(covered)
    a, b = found.boxes[:, None], np.array([box[1:5] for box in truth], float).reshape(1, -1, 4)
    shared = (
        (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
    )
    own, other = ((corners[..., 2:] - corners[..., :2]).prod(2) for corners in (a, b))
    return shared / (own + other - shared + 1e-9), shared / (own + 1e-9)
