"""Training values, summed on the device and read only now and then."""

from typing import Any

import torch
from torch import Tensor

from tercel_core.engine.settings import LoopSettings
from tercel_core.errors import RunFailed

# A few bad steps are skipped and forgotten; this many in a row mean that training has diverged.
MOST_BAD_STEPS = 10


class Meter:
    def __init__(self, settings: LoopSettings, device: torch.device) -> None:
        self._settings = settings
        self._sums: dict[str, Tensor] = {}
        self._good_steps = torch.zeros((), device=device)
        self._bad_streak = torch.zeros((), device=device)

    def add(self, values: dict[str, Tensor]) -> None:
        good = values["loss"].isfinite()
        self._bad_streak = (self._bad_streak + 1) * ~good
        self._good_steps = self._good_steps + good
        for name, value in values.items():
            self._sums[name] = self._sums.get(name, 0) + torch.where(good, value, 0)

    def read(self) -> dict[str, float]:
        """The means since the last reading. Batches are equally large, so these are per sample."""
        means = {name: float(total / self._good_steps) for name, total in self._sums.items()}
        self._sums = {}
        self._good_steps = torch.zeros_like(self._good_steps)
        return means

    def state_dict(self) -> dict[str, Any]:
        """Includes the unreported sums, as a checkpoint can fall between two readings."""
        return {"sums": dict(self._sums), "good": self._good_steps, "bad": self._bad_streak}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self._good_steps.device
        self._sums = {name: total.to(device) for name, total in state["sums"].items()}
        self._good_steps, self._bad_streak = state["good"].to(device), state["bad"].to(device)

    def require_finite(self, step: int, is_last: bool) -> None:
        streak = int(self._bad_streak)
        if streak >= (min(MOST_BAD_STEPS, max(1, step // 2)) if is_last else MOST_BAD_STEPS):
            remedy = f"Lower train.lr, now {self._settings.lr:g}, tenfold"
            if self._settings.precision == "fp16":
                remedy += ", or set train.precision to bf16 or fp32"
            raise RunFailed(
                "non_finite_loss",
                f"The loss or its gradient has been infinite or NaN since step "
                f"{step - streak + 1}. {remedy}.",
            )
