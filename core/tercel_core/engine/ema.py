"""An exponential moving average of a network's weights and buffers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage:
    def __init__(self, network: nn.Module, decay: float, warmup: int | None) -> None:
        self._decay, self._warmup = decay, warmup
        state = network.state_dict() if decay else {}
        frozen = {name for name, value in network.named_parameters() if not value.requires_grad}
        self._live = {n: v for n, v in state.items() if v.is_floating_point() and n not in frozen}
        self.weights = {name: value.clone() for name, value in self._live.items()}

    def restart(self) -> None:
        self.load(self._live)

    def load(self, weights: dict[str, Tensor]) -> None:
        for name, average in self.weights.items():
            average.copy_(weights[name])

    def update(self, steps_done: int) -> None:
        if self.weights:
            share = 1 - self.decay_at(steps_done)
            torch._foreach_lerp_(list(self.weights.values()), list(self._live.values()), share)

    def decay_at(self, steps_done: int) -> float:
        """The decay starts low, or the starting weights would dominate a short run."""
        if self._warmup:
            return self._decay * (1 - math.exp(-steps_done / self._warmup))
        return min(self._decay, steps_done / (steps_done + 9))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Let the network hold the average for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for name, live in self._live.items():
            held = live.clone()
            live.copy_(self.weights[name])
            self.weights[name].copy_(held)
