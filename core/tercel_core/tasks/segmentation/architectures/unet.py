"""A U-Net on any timm encoder."""

from pathlib import Path

from tercel_core.backbones.backbone import build_backbone
from tercel_core.errors import InvalidInput
from tercel_core.tasks.layers import convolution
from tercel_core.tasks.segmentation.decoder import Decoder
from tercel_core.tasks.segmentation.network import ENCODER_STRIDE, Segmenter
from tercel_core.tasks.segmentation.settings import SegmenterSettings


class UNet(Segmenter):
    def __init__(
        self, config: SegmenterSettings, classes: int, weights: Path | None = None
    ) -> None:
        super().__init__(config, classes, channels=config.input_channels)
        size = max(config.patch_size)
        self.encoder = build_backbone(config.backbone, size, weights, config.input_channels)
        self.multiples = [ENCODER_STRIDE] * 2
        if not (levels := len(self.encoder.widths) - 1):
            raise InvalidInput(
                "unusable_backbone",
                f"'{config.backbone}' gives no feature maps to segment with. Choose another.",
            )
        # Widest beside the coarsest level, and halving with each finer one.
        widths = [self.settings.width * 2 ** max(0, 4 - levels + level) for level in range(levels)]
        self.decoder = Decoder(config.dimensions, self.encoder.widths, widths)
        self.head = convolution(config.dimensions)(widths[0], classes, 1)


ARCHITECTURE = UNet
