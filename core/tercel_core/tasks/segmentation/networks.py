"""U-shaped networks: a light one from scratch in 2D or 3D, and one on any timm encoder."""

import math
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from tercel_core.backbones.backbone import Backbone
from tercel_core.errors import InvalidInput
from tercel_core.tasks.layers import convolution, layer
from tercel_core.tasks.normalize import Normalize
from tercel_core.tasks.segmentation.settings import LIGHT_UNET, SegmenterSettings

MOST_HALVINGS = 5
SMALLEST_SIDE = 4
WIDEST = 256
ENCODER_STRIDE = 32


def halvings(patch: list[int]) -> list[int]:
    """How often the light U-Net halves each axis: while a few voxels remain."""
    return [max(0, min(MOST_HALVINGS, int(math.log2(side / SMALLEST_SIDE)))) for side in patch]


class Segmenter(nn.Module):
    def __init__(
        self, settings: SegmenterSettings, classes: int, weights: Path | None = None
    ) -> None:
        super().__init__()
        self.normalize = Normalize(settings.input_channels)
        self.encoder: LightEncoder | Backbone
        if settings.backbone == LIGHT_UNET:
            self.encoder = LightEncoder(settings)
            self.multiples = [2**count for count in halvings(settings.patch_size)]
            widths = self.encoder.widths[:-1]
        else:
            size = max(settings.patch_size)
            self.encoder = Backbone(settings.backbone, size, weights, settings.input_channels)
            self.multiples = [ENCODER_STRIDE] * 2
            levels = len(self.encoder.widths) - 1
            # Widest beside the coarsest level, and halving with each finer one.
            widths = [settings.width * 2 ** max(0, 4 - levels + level) for level in range(levels)]
            if not levels:
                raise InvalidInput(
                    "unusable_backbone",
                    f"'{settings.backbone}' gives no feature maps to segment with. Choose another.",
                )
        self.decoder = Decoder(settings.dimensions, self.encoder.widths, widths)
        self.head = convolution(settings.dimensions)(widths[0], classes, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        levels = self.encoder(self.normalize(inputs))
        logits: Tensor = self.head(self.decoder(levels)).float()
        if logits.shape[2:] == inputs.shape[2:]:
            return logits
        return functional.interpolate(logits, inputs.shape[2:], mode="bilinear")


class LightEncoder(nn.Module):
    has_fixed_size = False

    def __init__(self, settings: SegmenterSettings) -> None:
        super().__init__()
        counts, dimensions = halvings(settings.patch_size), settings.dimensions
        depth = max(1, *counts)
        self.widths = [min(WIDEST, settings.width * 2**level) for level in range(depth + 1)]
        self.stages = nn.ModuleList([_block(dimensions, settings.input_channels, self.widths[0])])
        for level in range(depth):
            # Short axes, which are the thick slices, are halved last.
            stride = tuple(2 if depth - level <= count else 1 for count in counts)
            self.stages.append(
                _block(dimensions, self.widths[level], self.widths[level + 1], stride)
            )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        levels = [inputs]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]


class Decoder(nn.Module):
    """Skips are added, not concatenated, which halves the dearest convolutions."""

    def __init__(self, dimensions: int, encoder_widths: list[int], widths: list[int]) -> None:
        super().__init__()
        below = [*widths[1:], encoder_widths[-1]]
        self.narrow = nn.ModuleList(
            convolution(dimensions)(wide, width, 1, bias=False)
            for wide, width in zip(below, widths, strict=True)
        )
        self.skips = nn.ModuleList(
            nn.Identity() if given == width else layer(dimensions, given, width, kernel=1)
            for given, width in zip(encoder_widths, widths, strict=False)
        )
        self.blocks = nn.ModuleList(_block(dimensions, width, width) for width in widths)

    def forward(self, levels: list[Tensor]) -> Tensor:
        features = levels[-1]
        for level in reversed(range(len(self.blocks))):
            skip = self.skips[level](levels[level])
            enlarged = functional.interpolate(self.narrow[level](features), skip.shape[2:])
            features = self.blocks[level](enlarged + skip)
        return features


def _block(dimensions: int, inputs: int, outputs: int, stride: Any = 1) -> nn.Sequential:
    return nn.Sequential(
        layer(dimensions, inputs, outputs, stride), layer(dimensions, outputs, outputs)
    )
