"""A decoder in which every cell of an object gives that object's box.

Cells with like boxes are one object. That parts touching objects of any size, as in Box2Pix
(Uhrig et al. 2018), and training costs the same however many there are.
"""

import math
from itertools import pairwise
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.backbones.backbone import MAIN_STAGES
from tercel_core.backbones.families.transformer import resized
from tercel_core.errors import InvalidInput
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.instance_segmentation.network import InstanceNetwork, InstanceSettings, Votes
from tercel_core.tasks.layers import layer

COARSEST_STRIDE = 32
# Each lets a cell see further, as it must see its object's far side.
DILATIONS = (1, 2, 4, 8)
LARGEST_LOG_REACH, DROPOUT = 5.0, 0.1


class BoxVotes(InstanceNetwork):
    class Settings(SpecPart):
        width: int = 32
        # Of a cell, in pixels.
        stride: Literal[2, 4] = 4
        # How many pixels a box reaches from its cell before any training.
        reach: float = 16.0

    class_layer = "output"

    def __init__(self, config: InstanceSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes, weights)
        width, stride, given = self.settings.width, self.settings.stride, self.backbone.widths
        patch = self.backbone.patch_size(config.backbone) if config.blocks else None
        if not patch and (len(given) < 2 or self.has_fixed_size):
            raise InvalidInput(
                "unusable_backbone",
                f"'{config.backbone}' gives no feature maps at any image size. Choose another.",
            )
        self.multiple = math.lcm(patch, 4) if patch else COARSEST_STRIDE
        # The backbone's finest level is too coarse for edges, so the pixels give finer ones.
        fine = [width // 2, width] if patch else [width // 2] * (stride == 2)
        self.stem = nn.ModuleList(
            layer(2, before, after, stride=2) for before, after in pairwise([3, *fine])
        )
        self._skipped = int(bool(patch) and stride == 4)
        inputs = [*fine, *([sum(given)] if patch else given[-MAIN_STAGES:])][self._skipped :]
        widths = [min(width * 2**level, 3 * width) for level in range(len(inputs))]
        widths[-1] = 3 * width
        if stride == 2:  # Its cells are four times as many.
            widths = [3 * width // 4, *widths[:-2], widths[-1]]
        self.dropout = nn.Dropout2d(DROPOUT if patch else 0)
        self.lateral = nn.ModuleList(
            layer(2, before, after, kernel=1) for before, after in zip(inputs, widths, strict=True)
        )
        self.context = nn.ModuleList(
            layer(2, widths[-1], widths[-1], dilation=dilation)
            for dilation in (DILATIONS if patch else DILATIONS[:2])
        )
        self.narrow = nn.ModuleList(
            nn.Conv2d(above, own, 1, bias=False) for own, above in pairwise(widths)
        )
        self.smooth = nn.ModuleList(layer(2, own, own) for own in widths[:-1])
        self.head = layer(2, widths[0], widths[0])
        self._parts = [stride**2, 4, 1, classes]
        self.output = nn.Conv2d(widths[0], sum(self._parts), 1)
        nn.init.normal_(self.output.weight, std=0.01)

    def vote(self, pixels: Tensor, maps: list[Tensor]) -> Votes:
        levels = [pixels]
        for step in self.stem:
            levels.append(step(levels[-1]))
        levels = [*levels[1 + self._skipped :], *maps[-MAIN_STAGES:]]
        values = self.lateral[-1](self.dropout(levels[-1]))
        for block in self.context:
            values = values + block(values)
        stride = self.settings.stride
        for level in reversed(range(len(self.smooth))):
            shape = levels[level].shape[2:] if level else [n // stride for n in pixels.shape[2:]]
            above, own = self.narrow[level](values), self.lateral[level](levels[level])
            values = self.smooth[level](resized(above, shape) + resized(own, shape))
        values = values + self.head(values)
        with torch.autocast(values.device.type, enabled=False):  # bf16 cannot place a box.
            foreground, logs, quality, logits = self.output(values.float()).split(self._parts, 1)
        reaches = logs.clamp(max=LARGEST_LOG_REACH).exp() * self.settings.reach
        rows, columns = (torch.arange(n, device=logs.device) + 0.5 for n in logs.shape[2:])
        centres = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1]) * stride
        boxes = torch.cat([centres - reaches[:, :2], centres + reaches[:, 2:]], 1)
        return Votes(functional.pixel_shuffle(foreground, stride), boxes, quality, logits)


ARCHITECTURE = BoxVotes
