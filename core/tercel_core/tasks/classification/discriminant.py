"""Linear discriminant analysis with shrinkage: a head in closed form, for very many features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.tasks.classification.head_fit import Labelled

# In units of the mean variance within a class. Near twins across the splits favour ever less
# shrinkage, which new photos punish, so validation has only these to choose from.
SHRINKAGES = (0.3, 1.0, 3.0)
SHARPNESS = torch.logspace(-1, 2.5, 36).tolist()
# With this, a validation split without a mistake does not make every answer certain.
SMOOTHING = 0.002


@torch.no_grad()
def fit_discriminant(linear: nn.Linear, train: Labelled, weights: Tensor, val: Labelled) -> None:
    """`weights` give the classes' priors. Shrinkage and sharpness are those that validate best."""
    (features, labels), classes = train, linear.out_features
    counts = labels.bincount(minlength=classes)
    means = features.new_zeros(classes, features.shape[1]).index_add_(0, labels, features)
    centre = features.mean(0)
    means = torch.where(counts[:, None] > 0, means / counts[:, None], centre)
    priors = weights.new_zeros(classes).index_add_(0, labels, weights / weights.sum())
    residuals = features - means[labels]
    # Classes of one image show no spread of their own, so a little of the total is added.
    spread = (residuals.square().mean(0) + 0.02 * features.var(0, correction=0)).sqrt() + 1e-6
    residuals /= spread * len(features) ** 0.5
    means = (means - centre) / spread
    fits = []
    for directions in _solved(residuals, means):
        offsets = -(directions * means).sum(1) / 2
        # So that the classes' own means lie about one apart from the others'.
        unit = -offsets.mean().clamp(max=-1e-9)
        weight = directions / (spread * unit)
        bias = offsets / unit - weight @ centre
        logits = functional.linear(val[0], weight, bias)
        for sharpness in SHARPNESS:
            shifted = bias * sharpness + priors.clamp(min=1e-12).log()
            scores = (logits - bias) * sharpness + shifted
            loss = functional.cross_entropy(scores, val[1], label_smoothing=SMOOTHING)
            fits.append((float(loss.nan_to_num(torch.inf)), sharpness, weight, shifted))
    _, sharpness, weight, bias = min(fits, key=lambda fit: fit[0])
    linear.load_state_dict({"weight": weight * sharpness, "bias": bias})


def _solved(residuals: Tensor, means: Tensor) -> list[Tensor]:
    """The means times the inverse covariance, for each shrinkage, from the smaller Gram matrix."""
    is_dual = len(residuals) < residuals.shape[1]
    gram = residuals @ residuals.T if is_dual else residuals.T @ residuals
    targets, solutions = residuals @ means.T if is_dual else means.T, []
    for shrinkage in SHRINKAGES:
        shrunk = gram.clone()
        shrunk.diagonal().add_(shrinkage)
        solved = torch.cholesky_solve(targets, torch.linalg.cholesky_ex(shrunk).L).T
        solutions.append((means - solved @ residuals) / shrinkage if is_dual else solved)
    return solutions
