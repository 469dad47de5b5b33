"""From each cell's scores and box to an image's detections, by non-maximum suppression."""

import numpy as np
from torch import Tensor
from torchvision.ops import batched_nms, box_iou

from tercel_core.tasks.objects.records import Detections

LEAST_SCORE = 0.005
MOST_CANDIDATES = 3000
MOST_BOXES = 300
SUPPRESSION_IOU = 0.6


def decode(
    probabilities: Tensor,
    corners: Tensor,
    scale: np.ndarray,
    width: int,
    height: int,
    suppression_iou: float = SUPPRESSION_IOU,
    voting_iou: float | None = None,
) -> Detections:
    """Suppress overlaps class by class, so that one object may stand in front of another."""
    scores, positions = probabilities.flatten().topk(min(MOST_CANDIDATES, probabilities.numel()))
    labels, boxes = positions % probabilities.shape[1], corners[positions // probabilities.shape[1]]
    boxes = (
        (boxes / boxes.new_tensor(scale))
        .clamp(min=0)
        .minimum(boxes.new_tensor([width, height] * 2))
    )
    kept = ((scores >= LEAST_SCORE) & (boxes[:, 2:] > boxes[:, :2]).all(1)).nonzero()[:, 0]
    boxes, scores, labels = boxes[kept], scores[kept], labels[kept]
    kept = batched_nms(boxes, scores, labels, suppression_iou)[:MOST_BOXES]
    corners = boxes[kept]
    if voting_iou:  # Each box becomes the mean of those like it (Gidaris and Komodakis 2015).
        votes = (box_iou(corners, boxes) > voting_iou) * (labels[kept, None] == labels) * scores**2
        corners = votes @ boxes / votes.sum(1, keepdim=True)
    return Detections(corners.cpu().numpy(), scores[kept].cpu().numpy(), labels[kept].cpu().numpy())
