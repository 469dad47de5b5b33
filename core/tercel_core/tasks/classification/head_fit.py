"""Logistic regression on frozen features: a first model in seconds."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Weight penalties, strongest first; each fit starts from the one before.
PENALTIES = (3e-3, 3e-4, 3e-5, 3e-6)
ITERATIONS = 40
# Features, and their labels.
Labelled = tuple[Tensor, Tensor]


def fit_linear(linear: nn.Linear, train: Labelled, weights: Tensor, val: Labelled) -> None:
    """Fit with these sample weights, at the penalty that validates best."""
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    fits = []
    for penalty in PENALTIES:
        _minimise(linear, *train, weights / weights.sum(), penalty)
        with torch.no_grad():
            loss = float(functional.cross_entropy(linear(val[0]), val[1]))
        fits.append((loss, {name: value.clone() for name, value in linear.state_dict().items()}))
    linear.load_state_dict(min(fits, key=lambda fit: fit[0])[1])
    linear.zero_grad()


def _minimise(
    linear: nn.Linear, features: Tensor, labels: Tensor, shares: Tensor, penalty: float
) -> None:
    solver = torch.optim.LBFGS(
        linear.parameters(), max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        solver.zero_grad()
        losses = functional.cross_entropy(linear(features), labels, reduction="none")
        total = losses @ shares + penalty / 2 * linear.weight.square().sum()
        total.backward()
        return total

    solver.step(objective)
