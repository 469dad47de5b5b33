"""Flips, rotation, zoom and shift, drawn once and applied in one resampling."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.spec.training import AugmentSpec


def draw_transforms(spec: AugmentSpec, rng: np.random.Generator, count: int) -> np.ndarray:
    """For each image, the 2x3 matrix from an output position to the input position it shows."""
    # Resampling blurs. Images that are only flipped stay as sharp as those the model will serve.
    amounts = rng.uniform(-1, 1, (4, count)) * (rng.random(count) < (spec.warp or 0))
    angle = np.radians(amounts[0] * (spec.rotation or 0))
    scale = 1 + amounts[1] * (spec.zoom or 0)
    flips = rng.random((count, 2)) < [spec.horizontal_flip or 0, spec.vertical_flip or 0]
    shift = 2 * amounts[2:].T[:, :, None] * (spec.shift or 0)
    cos, sin = np.cos(angle) * scale, np.sin(angle) * scale
    linear = np.stack([cos, -sin, sin, cos], 1).reshape(count, 2, 2)
    return np.concatenate([linear * np.where(flips, -1, 1)[:, None, :], shift], 2)


def warp(images: Tensor, transforms: np.ndarray) -> Tensor:
    matrices = torch.from_numpy(transforms).float().to(images.device, non_blocking=True)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def to_unit_floats(pixels: Tensor, size: int) -> Tensor:
    """Square 8-bit images, channels last, as NCHW floats from 0 to 1 at the given size."""
    images = pixels.permute(0, 3, 1, 2).float().div_(255)
    if images.shape[-1] == size:
        return images
    return functional.interpolate(images, (size, size), mode="bilinear", antialias=True)
