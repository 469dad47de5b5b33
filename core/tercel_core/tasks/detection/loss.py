"""Which cells answer for which objects, and the detection loss.

The assignment is dynamic, with soft labels, after RTMDet (Lyu et al. 2022): each object takes the
cells that already describe it best. Classes learn by quality focal loss (Li et al. 2020), so a
score estimates its box's IoU; boxes learn by generalised IoU.
"""

import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.tasks.detection.records import Candidates
from tercel_core.tasks.objects.overlaps import EPSILON, iou_and_union, overlaps

PADDING, IGNORED = -1, -2
BOX_WEIGHT = 2.0
IOU_COST = 3.0
# The radius in cells around an object's centre that costs little, and its most cells.
CENTRE_RADIUS = 3.0
MOST_CELLS = 13


def detection_losses(found: Candidates, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """`boxes` is (image, object, 4). `labels` has PADDING and IGNORED where there is no object."""
    with torch.no_grad():
        owner, quality, is_taken = assign(found, boxes, labels)
        classes = torch.arange(found.logits.shape[2], device=labels.device)
        targets = (labels.gather(1, owner)[..., None] == classes) * quality[..., None]
        in_ignored = (_are_inside(found.centres, boxes) & (labels == IGNORED)[..., None]).any(1)
        # One at the least, which keeps the loss finite on a batch with no objects.
        total = quality.sum().clamp(min=1)
    entropy = functional.binary_cross_entropy_with_logits(found.logits, targets, reduction="none")
    focal = (entropy * (targets - found.logits.sigmoid()).square()).sum(2)
    class_loss = (focal * (is_taken | ~in_ignored)).sum() / total
    _, closeness = overlaps(found.boxes, boxes.gather(1, owner[..., None].expand(-1, -1, 4)))
    box_loss = ((1 - closeness) * quality).sum() / total
    return {
        "detection_loss": class_loss + BOX_WEIGHT * box_loss,
        "class_loss": class_loss,
        "box_loss": box_loss,
    }


def assign(found: Candidates, boxes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each (image, cell): its object, its box's IoU with it (0 if none), and if it has one."""
    iou = iou_and_union(found.boxes[:, None], boxes[:, :, None])[0]
    middles = (boxes[..., :2] + boxes[..., 2:]) / 2
    distance = (middles[:, :, None] - found.centres).square().sum(3).sqrt() / found.strides
    # An object smaller than a cell may hold no cell's centre, so nearness also qualifies.
    may_take = (_are_inside(found.centres, boxes) | (distance < 1)) & (labels >= 0)[..., None]
    own_class = labels.clamp(min=0)[..., None].expand(-1, -1, iou.shape[2])
    logits = found.logits.transpose(1, 2).gather(1, own_class)
    cost = functional.binary_cross_entropy_with_logits(logits, iou, reduction="none")
    cost *= (iou - logits.sigmoid()).square()
    cost += 10 ** (distance - CENTRE_RADIUS).clamp(max=10) - IOU_COST * (iou + EPSILON).log()
    cost.masked_fill_(~may_take, torch.inf)

    most = min(MOST_CELLS, iou.shape[2])
    wanted = (iou * may_take).topk(most).values.sum(2, keepdim=True).long().clamp(1, most)
    dearest = cost.topk(most, largest=False).values.gather(2, wanted - 1)
    # A cell that two objects want goes to the one that it describes better.
    least, owner = cost.masked_fill_(cost > dearest, torch.inf).min(1)
    is_taken = least.isfinite()
    return owner, iou.gather(1, owner[:, None])[:, 0] * is_taken, is_taken


def _are_inside(centres: Tensor, boxes: Tensor) -> Tensor:
    (x, y), (left, top, right, bottom) = centres.unbind(1), boxes[:, :, None].unbind(3)
    return (x > left) & (x < right) & (y > top) & (y < bottom)
