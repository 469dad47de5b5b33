"""Where in an image a network found its evidence."""

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from tercel_core.tasks.whole_image.network import PooledNetwork

GRID = 64


def evidence(network: PooledNetwork, pixels: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """From 0 to 1. None for a backbone that gives no feature maps.

    The head is linear in each map's mean and root mean square, so gradient times value splits the
    logits' weighted sum exactly among the positions.
    """
    device = network.working_size.device
    image = torch.tensor(pixels, device=device).permute(2, 0, 1)[None].float() / 255
    with torch.no_grad():
        levels = network.eval().backbone(network.normalize(image))
    if levels[-1].shape[-1] == 1 and len(levels) == 1:
        return None
    with torch.enable_grad():
        levels = [level.clone().requires_grad_() for level in levels]
        logits = network.classify(network.pool(levels))[0]
        explained = logits @ logits.new_tensor(weights)
        gradients = torch.autograd.grad(explained, levels, allow_unused=True)
    total = torch.zeros(1, 1, GRID, GRID, device=device)
    for level, gradient in zip(levels, gradients, strict=True):
        if gradient is not None:
            shares = (level.detach() * gradient).sum(1, keepdim=True) * level[0, 0].numel()
            total += functional.interpolate(shares, (GRID, GRID), mode="bilinear", antialias=True)
    smooth = ndimage.gaussian_filter(total[0, 0].cpu().numpy(), GRID / 40)
    above = (smooth - np.median(smooth)).clip(min=0)
    return np.asarray(np.nan_to_num(above / (above.max() + 1e-12)), np.float32)
