"""Flips, rotation, zoom and shift, drawn once and applied in one resampling."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.tasks.shared_fields import WarpAugment


def draw_transforms(spec: WarpAugment, rng: np.random.Generator, count: int) -> np.ndarray:
    """For each image, the 2x3 matrix from an output position to the input position it shows."""
    # Resampling blurs. Images that are only flipped stay as sharp as those the model will serve.
    turned = rng.random(count) < (spec.quarter_turn or 0)
    warped = (rng.random(count) < (spec.warp or 0)) & ~turned
    amounts = rng.uniform(-1, 1, (4, count)) * warped
    angle = np.radians(amounts[0] * (spec.rotation or 0) + 90 * rng.integers(0, 4, count) * turned)
    scale = 1 + amounts[1] * (spec.zoom or 0)
    flips = rng.random((count, 2)) < [spec.horizontal_flip or 0, spec.vertical_flip or 0]
    flips[:, 0] ^= turned
    shift = 2 * amounts[2:].T[:, :, None] * (spec.shift or 0)
    cos, sin = np.cos(angle) * scale, np.sin(angle) * scale
    linear = np.stack([cos, -sin, sin, cos], 1).reshape(count, 2, 2)
    return np.concatenate([linear * np.where(flips, -1, 1)[:, None, :], shift], 2)


def warp(images: Tensor, transforms: np.ndarray) -> Tensor:
    grid = _grid(transforms, images, images.shape[2:])
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def warp_with_masks(
    images: Tensor, masks: Tensor, transforms: np.ndarray, size: Sequence[int], outside: int
) -> tuple[Tensor, Tensor]:
    """The middle `size` of both, under one geometry. Masks take the nearest label, never a mix."""
    grid = _grid(transforms, images, size)
    # What lies past the edge is sampled as zero, so the labels are shifted to make that `outside`.
    labels = functional.grid_sample(masks.float() - outside, grid, "nearest", align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False), (labels + outside).byte()


def _grid(transforms: np.ndarray, images: Tensor, size: Sequence[int]) -> Tensor:
    # torch measures each axis from -1 to 1; in pixels, a rotation is one on any shape of image.
    source, target = np.array(images.shape[:1:-1])[:, None], np.array(size[::-1])
    in_pixels = np.concatenate(
        [transforms[..., :2] * target, transforms[..., 2:] * target[:, None]], 2
    )
    matrices = torch.from_numpy(in_pixels / source).float().to(images.device, non_blocking=True)
    return functional.affine_grid(matrices, [len(images), 1, *size], align_corners=False)


def to_unit_floats(pixels: Tensor, size: int) -> Tensor:
    """Square 8-bit images, channels last, as NCHW floats from 0 to 1 at the given size."""
    images = pixels.permute(0, 3, 1, 2).float().div_(255)
    if images.shape[-1] == size:
        return images
    return functional.interpolate(images, (size, size), mode="bilinear", antialias=True)
