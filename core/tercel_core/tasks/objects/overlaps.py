"""Differentiable overlaps of boxes, whose last axis is the corners."""

import torch
from torch import Tensor

EPSILON = 1e-7


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU."""
    iou, union = iou_and_union(first, second)
    hull = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(
        first[..., :2], second[..., :2]
    )
    hull_area = hull[..., 0] * hull[..., 1] + EPSILON
    return iou, iou - (hull_area - union) / hull_area


def iou_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    a, b = first.unbind(-1), second.unbind(-1)
    width = (torch.minimum(a[2], b[2]) - torch.maximum(a[0], b[0])).clamp(min=0)
    shared = width * (torch.minimum(a[3], b[3]) - torch.maximum(a[1], b[1])).clamp(min=0)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared + EPSILON
    return shared / union, union
