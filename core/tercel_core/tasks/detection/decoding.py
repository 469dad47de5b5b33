"""From each cell's scores and box to an image's detections, by non-maximum suppression."""

import numpy as np
from torch import Tensor
from torchvision.ops import batched_nms

from tercel_core.tasks.detection.records import Detections

LEAST_SCORE = 0.005
MOST_CANDIDATES = 3000
MOST_BOXES = 300
SUPPRESSION_IOU = 0.6


def decode(
    probabilities: Tensor, corners: Tensor, scale: np.ndarray, width: int, height: int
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
    kept = kept[batched_nms(boxes[kept], scores[kept], labels[kept], SUPPRESSION_IOU)[:MOST_BOXES]]
    return Detections(*(values[kept].cpu().numpy() for values in (boxes, scores, labels)))
