"""A decoder for a plain transformer, whose maps say what is there but are too coarse for edges."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.tasks.layers import layer

FINE_LEVELS = 3
DROPOUT = 0.1


class DenseHead(nn.Module):
    """Joins the maps, and enlarges them along a few strided convolutions of the pixels."""

    def __init__(self, channels: int, encoder_widths: list[int], width: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(FINE_LEVELS + 1)]
        self.join = nn.Sequential(
            nn.Dropout2d(DROPOUT), layer(2, sum(encoder_widths), widths[-1], kernel=1)
        )
        self.fine = nn.ModuleList(
            layer(2, given, made, stride=2)
            for given, made in zip([channels, *widths], widths[:-1], strict=False)
        )
        self.narrow = nn.ModuleList(
            nn.Conv2d(2 * made, made, 1, bias=False) for made in widths[:-1]
        )
        self.blocks = nn.ModuleList(layer(2, made, made) for made in widths[:-1])

    def forward(self, pixels: Tensor, maps: list[Tensor]) -> Tensor:
        skips = [pixels]
        for step in self.fine:
            skips.append(step(skips[-1]))
        features: Tensor = self.join(torch.cat(maps, 1))
        for level in reversed(range(FINE_LEVELS)):
            skip, narrowed = skips[level + 1], self.narrow[level](features)
            enlarged = functional.interpolate(narrowed, skip.shape[2:], mode="bilinear")
            features = self.blocks[level](enlarged + skip)
        return features
