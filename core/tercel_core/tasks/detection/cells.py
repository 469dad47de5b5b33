"""One guess at a box and its classes from each cell of a feature map."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tercel_core.tasks.detection.records import Candidates

# A box whose outputs are zero is this many cells wide, and no class starts out likelier than this.
PRIOR_CELLS = 4.0
PRIOR_PROBABILITY = 0.01
LARGEST_LOG_SIZE = 6.0


def output_layer(width: int, classes: int) -> nn.Conv2d:
    output = nn.Conv2d(width, 4 + classes, 1)
    nn.init.normal_(output.weight, std=0.01)
    assert output.bias is not None
    nn.init.constant_(output.bias, math.log(PRIOR_PROBABILITY))
    nn.init.zeros_(output.bias[:4])
    return output


def cell_candidates(levels: Sequence[tuple[Tensor, nn.Module]], strides: list[int]) -> Candidates:
    """Each level is a map with its output layer."""
    outputs, centres, steps = [], [], []
    for (values, output), stride in zip(levels, strides, strict=True):
        with torch.autocast(values.device.type, enabled=False):  # bf16 cannot place a box.
            outputs.append(output(values.float()).flatten(2).transpose(1, 2))
        rows, columns = (torch.arange(n, device=values.device) + 0.5 for n in values.shape[2:])
        down, across = torch.meshgrid(rows, columns, indexing="ij")
        centres.append(torch.stack([across, down], 2).flatten(0, 1) * stride)
        steps.append(torch.full_like(centres[-1][:, :1], stride))
    raw, centre, step = torch.cat(outputs, 1), torch.cat(centres), torch.cat(steps)
    middle = centre + raw[..., :2] * step
    half = raw[..., 2:4].clamp(max=LARGEST_LOG_SIZE).exp() * step * (PRIOR_CELLS / 2)
    corners = torch.cat([middle - half, middle + half], 2)
    return Candidates(raw[..., 4:], corners, centre, step[:, 0])
