"""A transformer's patches as they are, as in AnomalyDINO (Damm et al. 2025), or a convolutional
network's two middle stages, averaged with their neighbours as in PatchCore (Roth et al. 2022)."""

import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.tasks.anomaly.network import AnomalyNetwork

MIDDLE_STAGES = slice(-3, -1)


class PatchMemory(AnomalyNetwork):
    def patch_width(self) -> int:
        widths = self.backbone.widths
        return sum(widths if self.backbone.blocks else widths[MIDDLE_STAGES] or widths)

    def patches(self, levels: list[Tensor]) -> Tensor:
        if self.backbone.blocks:
            return torch.cat(levels, 1)
        middle = levels[MIDDLE_STAGES] or levels
        pooled = (functional.avg_pool2d(each, 3, 1, 1, count_include_pad=False) for each in middle)
        shape = middle[0].shape[2:]
        return torch.cat([functional.interpolate(p, shape, mode="bilinear") for p in pooled], 1)


ARCHITECTURE = PatchMemory
