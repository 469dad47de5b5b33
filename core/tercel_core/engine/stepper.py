"""One optimiser step in any precision, without reading a value off the device."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from tercel_core.engine.ema import WeightAverage
from tercel_core.engine.memory import is_out_of_memory
from tercel_core.engine.optimizers import build_optimizer
from tercel_core.engine.precision import autocast, guard_narrow_convolutions, quick_arithmetic
from tercel_core.engine.process_group import SINGLE_PROCESS, ProcessGroup
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.statistics import RunningStatistics
from tercel_core.engine.workload import Batch, Workload
from tercel_core.spec.passes import twice_the_passes


class Objective(nn.Module):
    """The losses as a forward pass, which is what DistributedDataParallel can wrap."""

    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.network, self._workload = workload.network, workload
        self.compiled: Callable[[Batch], dict[str, Tensor]] | None = None
        self.compile_error: str | None = None

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if self.compiled:
            try:
                with _compiling_backward_too():
                    return self.compiled(batch)
            except Exception as error:  # A fault of the network itself is raised again below.
                if is_out_of_memory(error):
                    raise
                self.give_up_compiling(error)
        return self._workload.losses(batch)

    def give_up_compiling(self, error: Exception) -> None:
        self.compiled, self.compile_error = None, " ".join(str(error).split())[:200]


def _compiling_backward_too() -> Any:
    """By default that waits for the first backward pass, which ranks cannot take back."""
    from torch._functorch import config

    return config.patch(force_non_lazy_backward_lowering=True)


class Stepper:
    def __init__(
        self,
        workload: Workload,
        settings: LoopSettings,
        device: torch.device,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self._workload, self._settings, self._device, self._group = (
            workload,
            settings,
            device,
            group,
        )
        if device.type == "cpu" and settings.precision != "fp32":
            guard_narrow_convolutions(workload.network)
        self.objective = Objective(workload)
        self._objective = group.joined(self.objective)
        self._trained = [p for p in workload.network.parameters() if p.requires_grad]
        self._statistics = RunningStatistics(workload.network)
        self.passes = settings.accumulation
        self.optimizer = build_optimizer(self._trained, workload, settings)
        self.scaler = torch.amp.GradScaler(device.type, enabled=settings.precision == "fp16")
        self.average = WeightAverage(workload.network, settings.ema_decay, settings.ema_warmup)

    def compile(self) -> None:
        self.objective.compiled = torch.compile(self._workload.losses)

    def step(self, batch: Batch, rate: float, steps_done: int) -> dict[str, Tensor]:
        """`batch` is this rank's share. The values are means over the whole batch."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]
        self._statistics.remember()
        with quick_arithmetic():
            values = self._group.mean(self._gradients(batch))
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([p.grad for p in self._trained if p.grad is not None])
        self._statistics.keep_only_if(norm.isfinite())
        if self._settings.clip_norm:
            nn.utils.clip_grads_with_norm_(self._trained, self._settings.clip_norm, norm)
        if not self.scaler.is_enabled():
            # A fused optimiser skips the step on this flag, which is how the scaler skips too.
            vars(self.optimizer).update(found_inf=(~norm.isfinite()).float(), grad_scale=None)
            # Else a run that skips every step for its gradient would look sound.
            values["loss"] = torch.where(norm.isfinite(), values["loss"], torch.nan)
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
            "passes": self.passes,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._workload.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # Empty if it was saved while switched off.
            self.scaler.load_state_dict(state["scaler"])
        self.average.load(state["average"])
        self.passes = max(self.passes, state["passes"])

    def _gradients(self, batch: Batch) -> dict[str, Tensor]:
        """Taken again in more passes if memory runs out, or uncompiled if compiled code fails."""
        while True:
            try:
                return self._accumulate_gradients(batch)
            except Exception as error:
                more = twice_the_passes(self.passes, self._settings.batch_size, 1)
                # One rank cannot take a step back alone; all ranks are restarted instead.
                if self._group.size > 1:
                    raise
                if is_out_of_memory(error) and more:
                    self.passes = more
                elif self.objective.compiled and not is_out_of_memory(error):
                    self.objective.give_up_compiling(error)
                else:
                    raise
            self._statistics.keep_only_if(torch.zeros((), dtype=torch.bool, device=self._device))
            self.optimizer.zero_grad()
            self._workload.network.train()

    def _accumulate_gradients(self, batch: Batch) -> dict[str, Tensor]:
        size = self._settings.batch_size / self._group.size
        passes = min(self.passes, int(size))
        unsynchronised = getattr(self._objective, "no_sync", nullcontext)
        pieces = zip(*(t.tensor_split(passes) for t in batch.values()), strict=True)
        means: dict[str, Tensor] = {}
        for number, parts in enumerate(pieces, 1):
            share = len(parts[0]) / size
            with nullcontext() if number == passes else unsynchronised():
                with autocast(self._settings.precision, self._device):
                    values = self._objective(dict(zip(batch, parts, strict=True)))
                self.scaler.scale(values["loss"] * share).backward()
            for name, value in values.items():
                means[name] = means.get(name, 0) + value.detach().float() * share
        return means
