"""Where in an image a classifier found its evidence."""

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch.nn import functional

from tercel_core.tasks.classification.network import Classifier

GRID = 64
# From cold to hot; the image shows through the cold parts.
RAMP = np.array([(20, 10, 70), (150, 30, 110), (245, 110, 20), (255, 240, 120)], np.float32)


def evidence(network: Classifier, pixels: np.ndarray, label: int) -> np.ndarray | None:
    """From 0 to 1. None for a backbone that gives no feature maps.

    The head is linear in each map's mean and root mean square, so gradient times value splits a
    class's lead over the others exactly among the positions.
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
        gradients = torch.autograd.grad(logits[label] - logits.mean(), levels, allow_unused=True)
    total = torch.zeros(1, 1, GRID, GRID, device=device)
    for level, gradient in zip(levels, gradients, strict=True):
        if gradient is not None:
            shares = (level.detach() * gradient).sum(1, keepdim=True) * level[0, 0].numel()
            total += functional.interpolate(shares, (GRID, GRID), mode="bilinear", antialias=True)
    smooth = ndimage.gaussian_filter(total[0, 0].cpu().numpy(), GRID / 40)
    above = (smooth - np.median(smooth)).clip(min=0)
    return np.asarray(np.nan_to_num(above / (above.max() + 1e-12)), np.float32)


def overlaid(image: Image.Image, heat: np.ndarray) -> Image.Image:
    values = np.asarray(Image.fromarray(heat).resize(image.size, Image.Resampling.BILINEAR))
    stops = np.linspace(0, 1, len(RAMP))
    colours = np.stack([np.interp(values, stops, channel) for channel in RAMP.T], 2)
    grey, cover = np.asarray(image.convert("L"))[..., None], (0.35 + 0.35 * values)[..., None]
    return Image.fromarray((grey * (1 - cover) + colours * cover).astype(np.uint8))
