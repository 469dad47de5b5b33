"""The loss of a detector that gives each object to one query, by the Hungarian method."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from tercel_core.tasks.detection.loss import IGNORED
from tercel_core.tasks.detection.records import Candidates
from tercel_core.tasks.objects.overlaps import overlaps

CLASS_WEIGHT, DISTANCE_WEIGHT, OVERLAP_WEIGHT = 2.0, 5.0, 2.0
# A query whose box has this IoU with an ignored one is neither object nor background.
ON_IGNORED = 0.5


def set_losses(found: Candidates, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """As `detection_losses`. `found.strides` holds the image's longer side."""
    iou, closeness = overlaps(found.boxes[:, :, None], boxes[:, None])
    distance = (found.boxes[:, :, None] - boxes[:, None]).abs().sum(3) / found.strides
    errors = DISTANCE_WEIGHT * distance + OVERLAP_WEIGHT * (1 - closeness)
    own_class = labels.clamp(min=0)[:, None].expand_as(errors)
    costs = (errors - CLASS_WEIGHT * found.logits.sigmoid().gather(2, own_class)).detach()
    is_matched = torch.zeros(errors.shape, dtype=torch.bool)
    for image, (cost, is_object) in enumerate(zip(costs.cpu(), labels.cpu() >= 0, strict=True)):
        queries, objects = linear_sum_assignment(cost[:, is_object].nan_to_num())
        is_matched[image, queries, is_object.nonzero()[objects, 0]] = True
    is_matched = is_matched.to(errors.device)
    targets = torch.zeros_like(found.logits).scatter_add_(2, own_class, is_matched.float())
    on_ignored = ((iou > ON_IGNORED) & (labels == IGNORED)[:, None]).any(2)
    entropy = functional.binary_cross_entropy_with_logits(found.logits, targets, reduction="none")
    focal = (entropy * (targets - found.logits.sigmoid()).square()).sum(2)
    total = is_matched.sum().clamp(min=1)
    class_loss = (focal * (is_matched.any(2) | ~on_ignored)).sum() / total
    box_loss = (errors * is_matched).sum() / total
    return {"detection_loss": class_loss + box_loss, "class_loss": class_loss, "box_loss": box_loss}
