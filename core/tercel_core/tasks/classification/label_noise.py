"""The chance that a label is wrong, from what all the other samples say of its features.

Ridge regression gives each sample's leave-one-out prediction in closed form. Given labels are then
taken to be true ones with a share changed at random, and that share is fitted. Where the features
explain every label, or none, the share comes out near zero and nothing is doubted.
"""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

# Ridge penalties, in units of the features' mean variance times the number of samples.
PENALTIES = (1e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0, 10.0)
SHARPNESS = torch.logspace(-0.5, 1.6, 22).tolist()
NOISE_RATES = torch.tensor([0.001, 0.003, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4])
ROUNDS = 3
# Fits whose log-likelihoods differ by less than this count as equally good.
AS_LIKELY = 1.0
MOST_FEATURES = 2048


def true_class_probabilities(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """For each sample and class, the chance that it is the true one, given the label too."""
    basis, strengths = _decomposed(features)
    given = functional.one_hot(labels, classes).float()
    # For each penalty: how much of each column a fit keeps, and each sample's pull on its own fit.
    kept = strengths / (strengths + torch.tensor(PENALTIES)[:, None])
    leverages = (kept @ basis.square().T + 1 / len(basis)).clamp(max=1 - 1e-4)
    believed = given
    for _ in range(ROUNDS):
        predictions = map(partial(_left_out, basis, believed), kept, leverages[:, :, None])
        best = min(predictions, key=lambda values: float((values - given).square().sum()))
        believed = _posterior(best, given)
    return believed


def standardised(features: Tensor, like: Tensor) -> Tensor:
    spread, mean = torch.std_mean(like, 0, correction=0)
    # A feature that hardly varies must not outweigh all the others.
    return (features - mean).div_(spread + 0.1 * spread.median() + 1e-6)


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


def _left_out(basis: Tensor, targets: Tensor, kept: Tensor, leverage: Tensor) -> Tensor:
    mean = targets.mean(0)
    fitted = mean + basis @ (kept[:, None] * (basis.T @ (targets - mean)))
    return torch.div(fitted - leverage * targets, 1 - leverage)


def _posterior(predictions: Tensor, given: Tensor) -> Tensor:
    others, fits = given.shape[1] - 1, []
    for sharpness in SHARPNESS:
        agreed = ((predictions * sharpness).softmax(1) * given).sum(1, keepdim=True)
        fit, at = (
            (agreed * (1 - NOISE_RATES) + (1 - agreed) * NOISE_RATES / others).log().sum(0).max(0)
        )
        fits.append((float(fit), sharpness, float(NOISE_RATES[at])))
    # A soft model and noisy labels can fit equally well. Of such fits, take the sharpest.
    _, sharpness, rate = [fit for fit in fits if fit[0] >= max(fits)[0] - AS_LIKELY][-1]
    joint: Tensor = (predictions * sharpness).softmax(1) * torch.where(
        given > 0, 1 - rate, rate / others
    )
    return joint / joint.sum(1, keepdim=True)
