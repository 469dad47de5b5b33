"""A U-Net on any timm encoder. A plain transformer gets its fine levels from the pixels."""

from pathlib import Path

from torch import Tensor

from tercel_core.backbones.backbone import build_backbone
from tercel_core.errors import InvalidInput
from tercel_core.tasks.layers import convolution
from tercel_core.tasks.segmentation.decoder import Decoder
from tercel_core.tasks.segmentation.dense_head import DenseHead
from tercel_core.tasks.segmentation.network import Segmenter, encoder_stride
from tercel_core.tasks.segmentation.settings import SegmenterSettings


class UNet(Segmenter):
    def __init__(
        self, config: SegmenterSettings, classes: int, weights: Path | None = None
    ) -> None:
        channels, size = config.input_channels, max(config.patch_size)
        super().__init__(config, classes, channels=channels)
        self.encoder = build_backbone(config.backbone, size, weights, channels, config.blocks)
        self.multiples = [encoder_stride(config.backbone, config.blocks)] * 2
        if config.blocks:
            widths = [self.settings.width]
            self.decoder = DenseHead(channels, self.encoder.widths, self.settings.width)
        elif levels := len(self.encoder.widths) - 1:
            # Widest beside the coarsest level, and halving with each finer one.
            widths = [self.settings.width * 2 ** max(0, 4 - levels + n) for n in range(levels)]
            self.decoder = Decoder(config.dimensions, self.encoder.widths, widths)
        else:
            raise InvalidInput(
                "unusable_backbone",
                f"'{config.backbone}' gives no feature maps to segment with. Choose another.",
            )
        self.head = convolution(config.dimensions)(widths[0], classes, 1)

    def decode(self, pixels: Tensor, levels: list[Tensor]) -> Tensor:
        if isinstance(self.decoder, DenseHead):
            return self.logits_of(self.decoder(pixels, levels), pixels)
        return super().decode(pixels, levels)


ARCHITECTURE = UNet
