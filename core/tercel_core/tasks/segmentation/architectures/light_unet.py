"""A light U-Net in 2D or 3D, trained from scratch."""

from pathlib import Path

import torch
from torch import Tensor, nn

from tercel_core.backbones.weights import Spec
from tercel_core.tasks.layers import convolution
from tercel_core.tasks.segmentation.decoder import Decoder, block
from tercel_core.tasks.segmentation.network import Segmenter, halvings
from tercel_core.tasks.segmentation.settings import LIGHT_UNET, SegmenterSettings

WIDEST = 256


class LightUNet(Segmenter):
    @classmethod
    def resolve(cls, spec: Spec, device: torch.device) -> Spec:
        network, train = spec.network.with_defaults(backbone=LIGHT_UNET), spec.train
        if train.optimizer != "sgd":
            train = train.with_defaults(optimizer="muon", weight_decay=0.3, ema_decay=0.995)
        return super().resolve(spec.replace(network=network, train=train), device)

    def __init__(
        self, config: SegmenterSettings, classes: int, weights: Path | None = None
    ) -> None:
        super().__init__(config, classes, channels=config.input_channels)
        self.encoder = LightEncoder(config, self.settings.width)
        self.multiples = [2**count for count in halvings(config.patch_size)]
        widths = self.encoder.widths[:-1]
        self.decoder = Decoder(config.dimensions, self.encoder.widths, widths)
        self.head = convolution(config.dimensions)(widths[0], classes, 1)


class LightEncoder(nn.Module):
    def __init__(self, settings: SegmenterSettings, width: int) -> None:
        super().__init__()
        counts, dimensions = halvings(settings.patch_size), settings.dimensions
        depth = max(1, *counts)
        self.widths = [min(WIDEST, width * 2**level) for level in range(depth + 1)]
        self.stages = nn.ModuleList([block(dimensions, settings.input_channels, self.widths[0])])
        for level in range(depth):
            # Short axes, which are the thick slices, are halved last.
            stride = tuple(2 if depth - level <= count else 1 for count in counts)
            self.stages.append(
                block(dimensions, self.widths[level], self.widths[level + 1], stride)
            )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        levels = [inputs]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]


ARCHITECTURE = LightUNet
