"""The half of a U-Net that goes from coarse feature maps back to fine ones."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from tercel_core.tasks.layers import convolution, layer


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
        self.blocks = nn.ModuleList(block(dimensions, width, width) for width in widths)

    def forward(self, levels: list[Tensor]) -> Tensor:
        features = levels[-1]
        for level in reversed(range(len(self.blocks))):
            skip = self.skips[level](levels[level])
            enlarged = functional.interpolate(self.narrow[level](features), skip.shape[2:])
            features = self.blocks[level](enlarged + skip)
        return features


def block(dimensions: int, inputs: int, outputs: int, stride: Any = 1) -> nn.Sequential:
    return nn.Sequential(
        layer(dimensions, inputs, outputs, stride), layer(dimensions, outputs, outputs)
    )
