"""The tags' loss, and the scaling of a ridge's outputs to log-odds."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.data.manifest import Sample
from tercel_core.tasks.whole_image.head import RidgeHead

Tags = tuple[str, ...]
NEWTON_STEPS, DAMPING = 30, 1e-2


class TagHead(RidgeHead):
    def labels(self, samples: list[Sample[Tags]]) -> np.ndarray:
        return flags_of(samples, self.model.classes).astype(np.float32)

    def losses(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss": functional.binary_cross_entropy_with_logits(logits, labels)}

    def scaling(self, predicted: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Platt's, for each tag. His softened labels keep a rare tag's slope finite."""
        positives = labels.sum(0)
        soft = torch.where(labels > 0, 1 - 1 / (positives + 2), 1 / (len(labels) - positives + 2))
        spread, mean = torch.std_mean(predicted, 0, correction=0)
        values = (predicted - mean) / (spread + 1e-6)
        inputs = torch.stack([values, torch.ones_like(values)]).permute(2, 0, 1)
        line = torch.stack([torch.zeros_like(mean), soft.mean(0).logit()], 1)[..., None]
        for _ in range(NEWTON_STEPS):
            chances = (line.mT @ inputs).sigmoid()
            curvature = inputs * (chances * (1 - chances)) @ inputs.mT
            curvature += DAMPING * torch.eye(2).to(curvature)
            step = torch.linalg.solve_ex(
                curvature, inputs @ (soft.T[..., None] - chances.mT)
            ).result
            line += step / step.abs().amax(1, keepdim=True).clamp(min=1)
        # With one or two examples, left-out predictions fall with the label, and say nothing.
        slope = line[:, 0, 0].clamp(min=0.1) / (spread + 1e-6)
        return slope, line[:, 1, 0] - slope * mean


def flags_of(samples: list[Sample[Tags]], classes: list[str]) -> np.ndarray:
    index, flags = (
        {name: at for at, name in enumerate(classes)},
        np.zeros((len(samples), len(classes)), bool),
    )
    for row, sample in zip(flags, samples, strict=True):
        row[[index[tag] for tag in sample.target if tag in index]] = True
    return flags
