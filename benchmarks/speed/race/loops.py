"""The two baselines. Both use AdamW with a short warm-up and a cosine, and validate each epoch."""

import logging
import math
import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import torch
from torch.utils._pytree import tree_map_only

from benchmarks.speed.race.scripts import Script
from tercel_core.engine.precision import choose_device, resolve_precision

WARMUP = 0.05


@dataclass(frozen=True)
class Plan:
    rate: float
    seed: int
    epochs: int
    # It ends early at this score, after these seconds, or after these steps.
    target: float = math.inf
    seconds: float = math.inf
    steps: float = math.inf


@dataclass
class Trace:
    """Seconds count from the start, or for a job from its POST."""

    validations: list[tuple[float, float]] = field(default_factory=list)
    steps: dict[int, float] = field(default_factory=dict)
    waited: float | None = None
    peak_gb: float = 0.0

    def reaches(self, target: float) -> float:
        return min((at for at, score in self.validations if score >= target), default=math.inf)

    @property
    def best(self) -> float:
        return max(score for _, score in self.validations)


class Stopwatch:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._began, self.trace = plan, time.monotonic(), Trace()
        self._idle_since, self._waited = None, 0.0

    def now(self) -> float:
        return time.monotonic() - self._began

    def batch_came(self) -> None:
        self._waited += self.now() - (self._idle_since or self.now())

    def stepped(self) -> bool:
        """True if the run is to end."""
        steps, self._idle_since = self.trace.steps, self.now()
        steps[len(steps) + 1] = self._idle_since
        self.trace.waited = self._waited / self._idle_since
        return len(steps) >= self._plan.steps or self.now() > self._plan.seconds

    def validated(self, score: float) -> bool:
        self._idle_since = None
        self.trace.validations.append((self.now(), score))
        return score >= self._plan.target


def optimiser(network: torch.nn.Module, plan: Plan, steps_per_epoch: int, **options):
    def factor(step: int) -> float:
        done = (step + 1) / (plan.epochs * steps_per_epoch + 1)
        return min(done / WARMUP, (1 + math.cos(math.pi * done)) / 2)

    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, plan.rate, **options)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, factor)


def plain(script: Script, plan: Plan) -> Trace:
    clock, device = Stopwatch(plan), choose_device(None)
    network, batches = script.network().to(device), script.batches()
    optimizer, schedule = optimiser(network, plan, len(batches))
    for _ in range(plan.epochs):
        network.train()
        for batch in batches:
            clock.batch_came()
            optimizer.zero_grad()
            script.loss(
                network, tree_map_only(torch.Tensor, lambda t: t.to(device), batch)
            ).backward()
            optimizer.step()
            schedule.step()
            if clock.stepped():
                return clock.trace
        with torch.no_grad():
            if clock.validated(script.validate(network.eval())):
                break
    return clock.trace


def lightning(script: Script, plan: Plan) -> Trace:
    """Mixed precision where it is native, a fused optimiser, and no logging or checkpoints."""
    import lightning as pl

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    clock, device = Stopwatch(plan), choose_device(None)
    batches = script.batches()

    class Module(pl.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.network = script.network().train()

        def configure_optimizers(self):
            optimizer, schedule = optimiser(self, plan, len(batches), fused=True)
            return [optimizer], [{"scheduler": schedule, "interval": "step"}]

        def training_step(self, batch, index):
            clock.batch_came()
            return script.loss(self.network, batch)

        def on_train_batch_end(self, *details) -> None:
            self.trainer.should_stop = clock.stepped()

        def on_train_epoch_end(self) -> None:
            if not self.trainer.should_stop:
                with torch.no_grad(), self.trainer.precision_plugin.forward_context():
                    self.trainer.should_stop = clock.validated(script.validate(self.network.eval()))
                self.network.train()

    torch.set_float32_matmul_precision("high" if device.type == "cuda" else "highest")
    precision = {"fp32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}
    pl.Trainer(
        accelerator=device.type,
        devices=1,
        max_epochs=plan.epochs,
        precision=precision[resolve_precision("auto", device)],
        benchmark=True,
        barebones=True,
    ).fit(Module(), batches)
    return clock.trace


def in_own_process(work: Callable[..., Trace], subject: object, plan: Plan) -> Trace:
    """In a process of its own, so that it inherits no memory or setting. Imports are not timed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [__name__, "torch._dynamo", "tercel_core.runs.train", "lightning"]
    )
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measured, work, subject, plan).result()


def _measured(work: Callable[..., Trace], subject: object, plan: Plan) -> Trace:
    warnings.simplefilter("ignore")
    torch.manual_seed(plan.seed)
    trace = work(subject, plan)
    trace.peak_gb = trace.peak_gb or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return trace
