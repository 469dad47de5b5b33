"""Per-channel normalisation, kept among the weights so that it travels with them."""

from collections.abc import Iterable

import numpy as np
import torch
from timm.models import PretrainedCfg
from torch import Tensor, nn

from tercel_core.backbones.weights import published_config
from tercel_core.spec.common import CommonSpec


class Normalize(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    def forward(self, images: Tensor) -> Tensor:
        shape = (-1,) + (1,) * (images.ndim - 2)
        values = (images - self.mean.view(shape)) / self.std.view(shape)
        if torch.onnx.is_in_onnx_export():  # ONNX runtimes choose their own memory layout.
            return values
        layout = torch.channels_last if images.ndim == 4 else torch.channels_last_3d
        return values.contiguous(memory_format=layout)

    def adopt(self, spec: CommonSpec, examples: Iterable[np.ndarray]) -> None:
        """Take the statistics that the spec names. `examples` are inputs as (channel, pixel)."""
        rule, backbone = spec.train.normalize, str(spec.network.backbone)
        if rule == "dataset":
            values = np.concatenate(list(examples), 1, dtype=np.float64)
            statistics = values.mean(1), values.std(1).clip(min=0.01)
        elif rule in ("backbone", "imagenet"):
            published = published_config(backbone) if rule == "backbone" else PretrainedCfg()
            statistics = np.array(published.mean), np.array(published.std)
        else:
            return
        for buffer, given in zip((self.mean, self.std), statistics, strict=True):
            # Neighbouring slices share their channel's values; grey takes the colours' average.
            fits = rule == "dataset" or len(given) == len(buffer)
            shared = given.repeat(len(buffer) // len(given)) if fits else given.mean(keepdims=True)
            buffer.copy_(torch.from_numpy(shared))


def floored(spread: Tensor, share: float = 0.01) -> Tensor:
    """Features' deviations, raised so that one that hardly varies does not outweigh the others."""
    return spread + share * spread.median() + 1e-6
