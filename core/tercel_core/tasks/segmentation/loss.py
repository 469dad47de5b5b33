"""Cross-entropy and Dice, from fp32 sums that can be added up over pieces of a volume."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tercel_core.data.mask_coding import IGNORE
from tercel_core.tasks.segmentation.settings import SegmenterSettings

SMOOTHING = 1e-5


@dataclass(frozen=True)
class LossSums:
    """One row for each sum, and one column for each class."""

    rows: Tensor

    @classmethod
    def of(cls, logits: Tensor, truth: Tensor) -> "LossSums":
        """Logits are (batch, class, ...). Ignored pixels count in no sum."""
        classes = torch.arange(logits.shape[1], device=logits.device)[:, None]
        labels = truth.flatten(1)[:, None]
        log_probabilities = logits.float().contiguous().flatten(2).log_softmax(1)
        probabilities, is_true = (
            log_probabilities.exp() * (labels != IGNORE),
            (labels == classes).float(),
        )
        terms = (
            -log_probabilities * is_true,
            probabilities * is_true,
            probabilities.square(),
            is_true,
        )
        return cls(torch.stack([term.sum((0, 2)) for term in terms]))

    def __add__(self, other: "LossSums") -> "LossSums":
        return LossSums(self.rows + other.rows)

    def losses(self, settings: SegmenterSettings) -> dict[str, Tensor]:
        log_loss, overlap, predicted, true = self.rows
        given = torch.tensor(settings.class_weights or [1.0])
        weights = given.to(self.rows.device, non_blocking=True)
        cross_entropy = (log_loss * weights).sum() / (true * weights).sum().clamp(min=SMOOTHING)
        dice = (1 - (2 * overlap + SMOOTHING) / (predicted + true + SMOOTHING)).mean()
        total = settings.cross_entropy_weight * cross_entropy + settings.dice_weight * dice
        return {"loss": total, "cross_entropy": cross_entropy, "dice_loss": dice}
