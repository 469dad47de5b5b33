"""A one-stage, anchor-free detector: a top-down feature pyramid, and one shared head."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from tercel_core.backbones.weights import Spec
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.detection.cells import cell_candidates, output_layer
from tercel_core.tasks.detection.network import STRIDES, Detector, DetectorSettings, resized
from tercel_core.tasks.detection.records import Candidates
from tercel_core.tasks.layers import layer


class PyramidDetector(Detector):
    class Settings(SpecPart):
        width: int
        head_depth: int = 2
        strides: list[int] = [8, 16, 32]  # noqa: RUF012

    class_layer = "output"

    @classmethod
    def resolve(cls, spec: Spec, device: torch.device) -> Spec:
        width = 64 if device.type == "cpu" else 128
        return spec.replace(network=spec.network.with_defaults(width=width))

    def __init__(self, config: DetectorSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes, weights)
        settings = self.settings
        self._strides, width = sorted(settings.strides), settings.width
        self._first = STRIDES.index(self._strides[0])
        self.lateral = nn.ModuleList(
            layer(2, w, width, kernel=1) for w in self.widths[self._first :]
        )
        self.smooth = nn.ModuleList(layer(2, width, width) for _ in self.lateral)
        self.tower = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(settings.head_depth)
        )
        # The levels share the head's weights, which few images need, but not its statistics.
        self.norms = nn.ModuleList(
            nn.BatchNorm2d(width) for _ in self._strides for _ in range(settings.head_depth)
        )
        self.output = output_layer(width, classes)

    def detect(self, features: list[Tensor], size: Sequence[int]) -> Candidates:
        pyramid, levels = self._pyramid(features, size), []
        for level, stride in enumerate(self._strides):
            values = pyramid[stride]
            for depth, convolution in enumerate(self.tower):
                values = self.norms[level * len(self.tower) + depth](convolution(values)).relu_()
            levels.append((values, self.output))
        return cell_candidates(levels, self._strides)

    def _pyramid(self, features: list[Tensor], size: Sequence[int]) -> dict[int, Tensor]:
        pyramid, above = {}, None
        for level in reversed(range(len(self.lateral))):
            stride = STRIDES[self._first + level]
            shape = [(side + stride - 1) // stride for side in size]
            values = resized(self.lateral[level](features[self._first + level]), shape)
            above = self.smooth[level](values if above is None else values + resized(above, shape))
            pyramid[stride] = above
        return pyramid


ARCHITECTURE = PyramidDetector
