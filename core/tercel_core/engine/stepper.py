"""One optimiser step in any precision, without reading a value off the device."""

from typing import Any

import torch
from torch import Tensor, nn

from tercel_core.engine.ema import WeightAverage
from tercel_core.engine.optimizers import build_optimizer
from tercel_core.engine.precision import autocast
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.workload import Batch, Workload


class Stepper:
    def __init__(self, workload: Workload, settings: LoopSettings, device: torch.device) -> None:
        self._workload = workload
        self._settings = settings
        self._device = device
        self._trained = [p for p in workload.network.parameters() if p.requires_grad]
        self.optimizer = build_optimizer(self._trained, workload, settings)
        self.scaler = torch.amp.GradScaler(device.type, enabled=settings.precision == "fp16")
        self.average = WeightAverage(workload.network, settings.ema_decay, settings.ema_warmup)

    def step(self, batch: Batch, rate: float, steps_done: int) -> dict[str, Tensor]:
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]
        values = self._accumulate_gradients(batch)
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([p.grad for p in self._trained if p.grad is not None])
        if self._settings.clip_norm:
            nn.utils.clip_grads_with_norm_(self._trained, self._settings.clip_norm, norm)
        if not self.scaler.is_enabled():
            # A fused optimiser skips the step on this flag, which is how the scaler skips too.
            vars(self.optimizer).update(found_inf=(~norm.isfinite()).float(), grad_scale=None)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.average.update(steps_done + 1)
        return values

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self._workload.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "average": self.average.weights,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._workload.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # Empty if it was saved while switched off.
            self.scaler.load_state_dict(state["scaler"])
        self.average.load(state["average"])

    def _accumulate_gradients(self, batch: Batch) -> dict[str, Tensor]:
        size = self._settings.batch_size
        passes = min(self._settings.accumulation, size)
        means: dict[str, Tensor] = {}
        for parts in zip(*(t.tensor_split(passes) for t in batch.values()), strict=True):
            share = len(parts[0]) / size
            with autocast(self._settings.precision, self._device):
                values = self._workload.losses(dict(zip(batch, parts, strict=True)))
            self.scaler.scale(values["loss"] * share).backward()
            for name, value in values.items():
                means[name] = means.get(name, 0) + value.detach().float() * share
        return means
