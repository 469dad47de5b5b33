"""A head that restores the clean image from the backbone's features. It exists only in training."""

from torch import Tensor, nn
from torch.nn import functional

from tercel_core.tasks.detection.network import STRIDES, resized
from tercel_core.tasks.layers import layer

WIDTH = 32


class Dehazer(nn.Module):
    """It sees the features of strides 4, 8 and 16, and not the image, so haze shapes them."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(layer(2, width, WIDTH, kernel=1) for width in widths[:3])
        self.smooth = layer(2, WIDTH, WIDTH)
        self.output = nn.Conv2d(WIDTH, 3 * STRIDES[0] ** 2, 1)

    def forward(self, features: list[Tensor], size: tuple[int, ...]) -> Tensor:
        shape = [side // STRIDES[0] for side in size]
        maps = zip(self.lateral, features, strict=False)
        merged = sum(resized(lateral(values), shape) for lateral, values in maps)
        return functional.pixel_shuffle(
            self.output(self.smooth(merged)).float(), STRIDES[0]
        ).sigmoid()
