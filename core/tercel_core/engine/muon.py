"""Muon (Jordan et al. 2024) for the hidden convolutions, and AdamW for all other weights.

Muon evens out the singular values of a layer's momentum, so rare directions are learnt as fast as
common ones. That costs a few matrix products a step, and saves most of the steps.
"""

from typing import Any

import torch
from torch import Tensor, nn

# A quintic whose repeated application drives every singular value to about one.
QUINTIC = (3.4445, -4.775, 2.0315)
ROUNDS = 4
# A typical AdamW update has this root mean square, so one rate and one decay serve both methods.
UPDATE_SIZE = 0.2
# A layer with fewer inputs is the stem. With more outputs, Muon costs more than it saves.
FEWEST_INPUTS = 8
MOST_OUTPUTS = 256


def hidden_convolutions(network: nn.Module) -> set[Tensor]:
    """The weights that suit Muon. An output layer is told from them by its bias."""
    return {
        module.weight
        for module in network.modules()
        if isinstance(module, nn.Conv2d | nn.Conv3d)
        and module.bias is None
        and module.weight.shape[1] >= FEWEST_INPUTS
        and module.weight.shape[0] <= MOST_OUTPUTS
    }


class Muon(torch.optim.AdamW):
    """Each group says whether it `is_hidden`."""

    def __init__(self, groups: list[dict[str, Any]], lr: float, betas: tuple[float, float]) -> None:
        super().__init__(groups, lr, betas, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Gradients must be unscaled. As with a fused optimiser, `found_inf` skips the step."""
        is_taken = getattr(self, "found_inf", self.param_groups[0]["params"][0].new_zeros(())) == 0
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and group["is_hidden"]:
                    self._update(weight, weight.grad, group, is_taken)
                    weight.grad = None  # So that AdamW leaves it alone.
        return super().step(closure)

    def _update(
        self, weight: nn.Parameter, gradient: Tensor, group: dict[str, Any], is_taken: Tensor
    ) -> None:
        state, beta = self.state[weight], group["betas"][0]
        if not state:  # AdamW's loader expects a step count.
            state.update(step=weight.new_zeros(()), momentum=torch.zeros_like(weight))
        gradient = torch.where(is_taken, gradient, state["momentum"])
        state["momentum"].lerp_(gradient, 1 - beta)
        matrix = gradient.lerp_(state["momentum"], beta).flatten(1)
        update = orthogonalised(matrix).mul_(UPDATE_SIZE * max(matrix.shape) ** 0.5)
        update = update.reshape(weight.shape).add_(weight, alpha=group["weight_decay"])
        weight.addcmul_(update, is_taken.to(weight.dtype), value=-group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near one (Newton-Schulz iteration)."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        odd_powers = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, odd_powers, matrix, beta=linear)
    return matrix
