"""Regression's loss, and the values that the other samples' features dispute."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.data.labelled import label_words
from tercel_core.data.manifest import Sample
from tercel_core.spec.review import LabelIssue
from tercel_core.tasks.regression.model import ValueModel
from tercel_core.tasks.regression.settings import statistics_of
from tercel_core.tasks.whole_image.head import RidgeHead
from tercel_core.tasks.whole_image.ridge import LeaveOneOut

# In deviations of the target: beyond it the loss is linear, so that a slip of the pen pulls less.
HUBER = 0.3
# A value is listed if it lies so many robust deviations of the residuals from its prediction.
DEVIATIONS, ROUNDS = 4.5, 3
MAD_TO_DEVIATION = 1.4826


class ValueHead(RidgeHead):
    model: ValueModel

    def labels(self, samples: list[Sample[float]]) -> np.ndarray:
        values, config = np.array([[sample.target] for sample in samples]), self.model.config
        return np.asarray((values - config.mean) / config.spread, np.float32)

    def losses(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss": functional.smooth_l1_loss(logits, labels, beta=HUBER)}

    def scaling(self, predicted: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return labels.new_ones(1), (labels - predicted).median(0).values


def suspects_among(
    classes: list[str], samples: list[Sample[float]], features: Tensor
) -> list[LabelIssue]:
    values = np.array([sample.target for sample in samples])
    middle, spread = np.median(values), np.abs(values - np.median(values)).mean() or 1
    ridge = LeaveOneOut(features)
    believed = given = torch.from_numpy((values - middle) / spread).float()[:, None]
    for _ in range(ROUNDS):  # A wild value would pull on its neighbours' predictions.
        predicted = ridge.best(believed, believed)
        misses = given - predicted
        limit = (DEVIATIONS * MAD_TO_DEVIATION * misses.abs().median()).clamp(min=0.5)
        believed = torch.where(misses.abs() > limit, predicted, given)
    levels, issues = statistics_of(values.tolist())["levels"], []
    for at in (misses.abs() > limit).nonzero()[:, 0].tolist():
        value = middle + spread * float(predicted[at])
        value = (
            min(levels, key=lambda level: abs(level - value)) if levels else float(f"{value:.4g}")
        )
        if value != samples[at].target:
            issues.append(
                LabelIssue(
                    sample=samples[at].name,
                    split=samples[at].split,
                    kind="wrong_value",
                    given=label_words(samples[at].target),
                    suggested=label_words(value),
                    value=value,
                    score=1 - 0.5 * float(limit / misses[at]) ** 2,
                )
            )
    return issues
