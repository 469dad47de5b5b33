"""A detector for a plain transformer, whose maps all have the stride of its patches.

A finer level for small objects is made from the maps, as in ViTDet (Li et al. 2022), and from the
pixels. The head is small, as on a frozen backbone more steps gain more than more weights do.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.backbones.backbone import family_of
from tercel_core.backbones.published import DINO_SMALL
from tercel_core.backbones.weights import Spec, published_config
from tercel_core.errors import InvalidInput
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.detection.cells import cell_candidates, output_layer
from tercel_core.tasks.detection.network import Detector, DetectorSettings
from tercel_core.tasks.detection.records import Candidates
from tercel_core.tasks.layers import layer

# The finer level has four times the cells, and so only this share of the channels.
FINE_SHARE = 0.5
DROPOUT = 0.1


class SimplePyramid(Detector):
    class Settings(SpecPart):
        width: int
        head_depth: int = 3

    class_layer, more_class_layers = "output", ("fine_output",)
    # Its boxes are looser than those of a backbone with fine levels.
    suppression_iou, voting_iou = 0.5, 0.6

    @classmethod
    def resolve(cls, spec: Spec, device: torch.device) -> Spec:
        network = spec.network.with_defaults(
            backbone=DINO_SMALL, width=64 if device.type == "cpu" else 128
        )
        name = str(network.backbone)
        published_config(name)
        blocks = family_of(name).default_blocks(name)
        if not blocks or family_of(name).patch_size(name) % 2:  # type: ignore[operator]
            raise InvalidInput(
                "unusable_backbone",
                f"The architecture 'simple_pyramid' needs a plain transformer with patches of an "
                f"even size, and '{name}' is none. Use the architecture 'pyramid'.",
            )
        return spec.replace(network=network.with_defaults(blocks=blocks[-2:]))

    def __init__(self, config: DetectorSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes, weights)
        self.multiple = self.backbone.patch_size(config.backbone) or 0
        given, width, half = sum(self.backbone.widths), self.settings.width, self.multiple // 2
        fine = max(4, round(FINE_SHARE * width))
        self.reduce = nn.Sequential(
            nn.BatchNorm2d(given, affine=False),
            nn.Dropout2d(DROPOUT, inplace=True),
            layer(2, given, width, kernel=1),
        )
        self.coarse = nn.ModuleList(layer(2, width, width) for _ in range(self.settings.head_depth))
        self.enlarge = nn.Conv2d(width, 4 * fine, 1, bias=False)
        self.from_pixels = nn.Sequential(
            nn.Conv2d(3, fine, half, half, bias=False),
            nn.BatchNorm2d(fine),
            nn.ReLU(inplace=True),
            nn.Conv2d(fine, fine, 1, bias=False),
        )
        self.join = nn.Sequential(nn.BatchNorm2d(fine), nn.ReLU(inplace=True))
        self.fine = layer(2, fine, fine)
        self.fine_output, self.output = output_layer(fine, classes), output_layer(width, classes)

    def features(self, images: Tensor) -> list[Tensor]:
        """The normalised pixels, and all the maps as one."""
        pixels = self.normalize(images)
        return [pixels, torch.cat(self.backbone(pixels), 1)]

    def detect(self, features: list[Tensor], size: Sequence[int]) -> Candidates:
        pixels, coarse = features[0], self.reduce(features[1])
        for block in self.coarse:
            coarse = coarse + block(coarse)
        fine = self.join(
            functional.pixel_shuffle(self.enlarge(coarse), 2) + self.from_pixels(pixels)
        )
        levels = [(fine + self.fine(fine), self.fine_output), (coarse, self.output)]
        return cell_candidates(levels, [self.multiple // 2, self.multiple])


ARCHITECTURE = SimplePyramid
