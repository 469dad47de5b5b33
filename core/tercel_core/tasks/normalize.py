"""Per-channel normalisation, kept among the weights so that it travels with them."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from tercel_core.tasks.weights import published_config

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Normalize(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    def forward(self, images: Tensor) -> Tensor:
        shape = (-1,) + (1,) * (images.ndim - 2)
        return (images - self.mean.view(shape)) / self.std.view(shape)

    def adopt(self, rule: str | None, backbone: str, examples: Iterable[np.ndarray]) -> None:
        """Take the statistics that a rule names. `examples` are 8-bit RGB, channels last."""
        if rule == "dataset":
            pixels = np.concatenate([example.reshape(-1, 3)[::17] for example in examples]) / 255
            mean, std = pixels.mean(0), pixels.std(0).clip(min=0.01)
        elif rule == "backbone":
            mean, std = published_config(backbone).mean, published_config(backbone).std
        elif rule == "imagenet":
            mean, std = IMAGENET
        else:
            return
        self.mean.copy_(torch.tensor(mean))
        self.std.copy_(torch.tensor(std))
