"""Jitter and blur. Colour jitter takes images from 0 to 1, so it comes before normalisation."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.spec.training import AugmentSpec

RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
BLUR_SIGMAS = (0.1, 2.0)


def jitter_colours(images: Tensor, spec: AugmentSpec, rng: np.random.Generator) -> Tensor:
    """All four changes are linear in RGB, so each image needs one matrix and one offset."""
    if not (spec.brightness or spec.contrast or spec.saturation or spec.hue):
        return images
    count = len(images)
    brightness, contrast, saturation = (
        1 + rng.uniform(-1, 1, count) * (amount or 0)
        for amount in (spec.brightness, spec.contrast, spec.saturation)
    )
    turn = rng.uniform(-1, 1, count) * (spec.hue or 0) * 2 * np.pi
    in_yiq = np.zeros((count, 3, 3))
    in_yiq[:, 0, 0] = 1
    in_yiq[:, 1, 1] = in_yiq[:, 2, 2] = saturation * np.cos(turn)
    in_yiq[:, 2, 1] = saturation * np.sin(turn)
    in_yiq[:, 1, 2] = -in_yiq[:, 2, 1]
    matrices = np.linalg.inv(RGB_TO_YIQ) @ in_yiq @ RGB_TO_YIQ
    matrices *= (brightness * contrast)[:, None, None]
    grey = images.mean((2, 3)) @ _beside(images, RGB_TO_YIQ[0])
    offsets = grey * _beside(images, brightness * (1 - contrast))
    changed = torch.baddbmm(offsets[:, None, None], _beside(images, matrices), images.flatten(2))
    return changed.clamp_(0, 1).view(images.shape)


def jitter_intensities(images: Tensor, spec: AugmentSpec, rng: np.random.Generator) -> Tensor:
    """Brightness and contrast for scans, whose values have no bounds to keep to."""
    if not (spec.brightness or spec.contrast):
        return images
    changes = rng.uniform(-1, 1, (2, len(images), 1, 1, 1))
    spread, mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
    contrast = _beside(images, 1 + changes[0] * (spec.contrast or 0))
    shift = spread * _beside(images, changes[1] * (spec.brightness or 0))
    return (images - mean) * contrast + mean + shift


def blur(images: Tensor, probability: float | None, rng: np.random.Generator) -> Tensor:
    """A 3x3 Gaussian blur on a random share of the images."""
    if not probability:
        return images
    count, channels = images.shape[:2]
    side = np.exp(-0.5 / rng.uniform(*BLUR_SIGMAS, count) ** 2) * (rng.random(count) < probability)
    line = np.stack([side, np.ones(count), side], 1) / (1 + 2 * side[:, None])
    kernels = (line[:, :, None] * line[:, None, :]).repeat(channels, 0)[:, None]
    planes = functional.pad(images, (1, 1, 1, 1), "reflect").flatten(0, 1)[None]
    blurred = functional.conv2d(planes, _beside(images, kernels), groups=count * channels)
    return blurred.view(images.shape)


def _beside(images: Tensor, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).float().to(images.device, non_blocking=True)
