"""Keeps a step that is skipped out of the batch norms' running statistics."""

import torch
from torch import Tensor, nn


class RunningStatistics:
    """They change in the forward pass, before anything knows that the step has overflowed."""

    def __init__(self, network: nn.Module) -> None:
        named = network.named_buffers()
        self._live = [v for name, v in named if name.endswith(("running_mean", "running_var"))]
        self._before: Tensor | None = None

    def remember(self) -> None:
        self._before = torch.cat(self._live) if self._live else None

    def keep_only_if(self, is_good: Tensor) -> None:
        """Decided on the device, so that the loop need not wait for it."""
        if self._before is not None:
            now = torch.cat(self._live)
            kept = torch.where(is_good & now.isfinite(), now, self._before)
            torch._foreach_copy_(self._live, list(kept.split([len(v) for v in self._live])))
