"""The chance that a label is wrong, from what all the other samples say of its features.

Ridge regression gives each sample's leave-one-out prediction in closed form. Given labels are then
taken to be true ones with a share changed at random, and that share is fitted. Where the features
explain every label, or none, the share comes out near zero and nothing is doubted.
"""

import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.tasks.whole_image.ridge import LeaveOneOut

SHARPNESS = torch.logspace(-0.5, 1.6, 22).tolist()
NOISE_RATES = torch.tensor([0.001, 0.003, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4])
ROUNDS = 3
# Fits whose log-likelihoods differ by less than this count as equally good.
AS_LIKELY = 1.0
# A label is listed if it is at least this likely to be wrong, and its class is not too rare.
SUSPECT_PROBABILITY, FEWEST_OF_A_CLASS = 0.7, 4


def true_class_probabilities(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """For each sample and class, the chance that it is the true one, given the label too."""
    ridge, given = LeaveOneOut(features), functional.one_hot(labels, classes).float()
    believed = given
    for _ in range(ROUNDS):
        believed = _posterior(ridge.best(believed, given), given)
    return believed


def true_tag_probabilities(features: Tensor, flags: Tensor) -> Tensor:
    """For each sample and tag, the chance that it has the tag. Each tag has its own noise."""
    ridge, given = LeaveOneOut(features), flags.float()
    believed = given
    for _ in range(ROUNDS):
        predicted = ridge.best(believed, given)
        believed = torch.stack(list(map(_tag_posterior, predicted.T, given.T)), 1)
    return believed


def _tag_posterior(predicted: Tensor, given: Tensor) -> Tensor:
    """A ridge shrinks a rare tag's predictions, so they are first scaled to run from 0 to 1."""
    low, high = (side @ predicted / side.sum().clamp(min=1) for side in (1 - given, given))
    scaled = (predicted - low) / (high - low).clamp(min=1e-3)
    odds = given.mean().logit(1e-6)
    predictions, labels = (torch.stack([1 - each, each], 1) for each in (scaled, given))
    return _posterior(predictions, labels, odds)[:, 1]


def _posterior(predictions: Tensor, given: Tensor, odds: Tensor | None = None) -> Tensor:
    """`odds` are the second of two classes' prior, in logits."""
    others, fits = given.shape[1] - 1, []
    priors = 0 if odds is None else odds * torch.arange(2)
    for sharpness in SHARPNESS:
        agreed = ((predictions * sharpness + priors).softmax(1) * given).sum(1, keepdim=True)
        fit, at = (
            (agreed * (1 - NOISE_RATES) + (1 - agreed) * NOISE_RATES / others).log().sum(0).max(0)
        )
        fits.append((float(fit), sharpness, float(NOISE_RATES[at])))
    # A soft model and noisy labels can fit equally well. Of such fits, take the sharpest.
    _, sharpness, rate = [fit for fit in fits if fit[0] >= max(fits)[0] - AS_LIKELY][-1]
    joint: Tensor = (predictions * sharpness + priors).softmax(1) * torch.where(
        given > 0, 1 - rate, rate / others
    )
    return joint / joint.sum(1, keepdim=True)
