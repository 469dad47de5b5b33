"""What a segmentation architecture supplies."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.backbones.backbone import family_of
from tercel_core.backbones.weights import Spec
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.architecture import Architecture
from tercel_core.tasks.segmentation.loss import LossSums

MOST_HALVINGS = 5
SMALLEST_SIDE = 4
ENCODER_STRIDE = 32


def halvings(patch: list[int]) -> list[int]:
    """How often the light U-Net halves each axis: while a few voxels remain."""
    return [max(0, min(MOST_HALVINGS, int(math.log2(side / SMALLEST_SIDE)))) for side in patch]


def encoder_stride(backbone: str, blocks: list[int] | None) -> int:
    return (blocks and family_of(backbone).patch_size(backbone)) or ENCODER_STRIDE


class Segmenter(Architecture):
    """Logits for each pixel or voxel, from an `encoder`, a `decoder` and a `head`."""

    class Settings(SpecPart):
        width: int

    class_layer = "head"
    encoder: nn.Module
    decoder: nn.Module
    head: nn.Module
    # What each side of an input must be a multiple of.
    multiples: list[int]
    # The loss is made of sums, so that scoring can add it up over the pieces of a volume.
    loss_sums = staticmethod(LossSums.of)

    @classmethod
    def resolve(cls, spec: Spec, device: torch.device) -> Spec:
        width = 16 if device.type == "cpu" else 32
        return spec.replace(network=spec.network.with_defaults(width=width))

    @property
    def backbone(self) -> nn.Module:  # type: ignore[override]
        return self.encoder

    def forward(self, inputs: Tensor) -> Tensor:
        pixels = self.normalize(inputs)
        return self.decode(pixels, self.encoder(pixels))

    def decode(self, pixels: Tensor, levels: list[Tensor]) -> Tensor:
        """Logits from the normalised input and the encoder's maps of it."""
        return self.logits_of(self.decoder(levels), pixels)

    def logits_of(self, features: Tensor, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(features).float()
        if logits.shape[2:] == pixels.shape[2:]:
            return logits
        return functional.interpolate(logits, pixels.shape[2:], mode="bilinear")
