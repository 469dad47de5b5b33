"""Ridge regression, with each sample's prediction from all the others in closed form."""

from collections.abc import Iterator

import torch
from torch import Tensor

from tercel_core.tasks.normalize import floored

# In units of the features' mean variance times the number of samples.
PENALTIES = (1e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0, 10.0)
MOST_FEATURES = 2048
# A head's, in units of a sample's mean squared length. So many samples choose among them.
HEAD_PENALTIES, MOST_TO_CHOOSE = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0), 1500


class LeaveOneOut:
    def __init__(self, features: Tensor) -> None:
        self._basis, strengths = _decomposed(features)
        # For each penalty: how much of each column a fit keeps, and each sample's pull on its fit.
        self._kept = strengths / (strengths + torch.tensor(PENALTIES)[:, None])
        leverages = self._kept @ self._basis.square().T + 1 / len(features)
        self._leverages = leverages.clamp(max=1 - 1e-4)[:, :, None]

    def predictions(self, targets: Tensor) -> Iterator[Tensor]:
        """For each penalty."""
        mean = targets.mean(0)
        for kept, leverage in zip(self._kept, self._leverages, strict=True):
            fitted = mean + self._basis @ (kept[:, None] * (self._basis.T @ (targets - mean)))
            yield torch.div(fitted - leverage * targets, 1 - leverage)

    def best(self, targets: Tensor, judged_by: Tensor) -> Tensor:
        return min(self.predictions(targets), key=lambda p: float((p - judged_by).square().sum()))


def fit_ridge(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Weights, biases, and each sample's first view as predicted without any of its views.

    `features` are (view, sample, feature), and `targets` (sample, output).
    """
    few, spread = slice(MOST_TO_CHOOSE), targets.std(0, correction=0) + 1e-9

    def error(penalty: float) -> float:
        predicted = _ridge(features[:, few], targets[few], penalty)[2]
        return float(((predicted - targets[few]) / spread).square().sum().nan_to_num(torch.inf))

    return _ridge(features, targets, min(HEAD_PENALTIES, key=error))


def _ridge(features: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor, Tensor]:
    (views, count, _), rows, mean = features.shape, features.flatten(0, 1), targets.mean(0)
    gram = rows @ rows.T
    # A constant feature lets the bias be fitted, and left out, with the weights.
    unit = gram.diagonal().mean().clamp(min=1e-6)
    gram.add_(unit).diagonal().add_(views * penalty * unit)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(gram).L)
    duals = inverse @ (targets - mean).repeat(views, 1)
    blocks = inverse.reshape(views, count, views, count).diagonal(0, 1, 3).permute(2, 0, 1)
    misses = torch.linalg.solve_ex(blocks, duals.view(views, count, -1).transpose(0, 1)).result
    return duals.T @ rows, mean + unit * duals.sum(0), targets - misses[:, 0]


def standardised(features: Tensor, like: Tensor) -> Tensor:
    spread, mean = torch.std_mean(like, 0, correction=0)
    return (features - mean).div_(floored(spread, 0.1))


def _decomposed(features: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal columns that span the samples, and the variance along each."""
    values = standardised(features, features)
    if values.shape[1] > MOST_FEATURES:
        seeded = torch.Generator().manual_seed(0)
        values = values @ torch.randn(values.shape[1], MOST_FEATURES, generator=seeded)
    values /= values.square().mean().sqrt().clamp(min=1e-6)
    if len(values) <= values.shape[1]:
        squares, basis = torch.linalg.eigh(values @ values.T)
    else:
        squares, directions = torch.linalg.eigh(values.T @ values)
        basis = (values @ directions).div_(squares.clamp(min=1e-2).sqrt())
    return basis, squares.clamp(min=0) / len(values)
