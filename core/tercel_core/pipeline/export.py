"""Exports a model, and finds out on validation samples which runtimes may serve it."""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.inference.bundle import Bundle, as_served_on_cpu, save_bundle
from tercel_core.inference.latency import latency_ms, typical_sample
from tercel_core.inference.predictor import infer_all, running_on
from tercel_core.inference.quantising import is_mostly_linear, quantise, quantise_dynamically
from tercel_core.inference.runtimes import (
    DYNAMIC_INT8,
    EXACT_ON_CPU,
    STATIC_INT8,
    Runtime,
    approximate_runtimes,
    cpu_kind,
)
from tercel_core.inference.scoring import score
from tercel_core.inference.trials import RuntimeTrials, graph_inputs
from tercel_core.pipeline.budget import MOST_CHECKED_SAMPLES, SECOND_RUNTIME, fast_trial_seconds
from tercel_core.pipeline.records import Plan, Trained
from tercel_core.pipeline.seen import seen_digests
from tercel_core.spec.metrics import HIGHER_IS_BETTER
from tercel_core.spec.serving import Mode, RuntimeCheck
from tercel_core.spec.tasks import schema_of
from tercel_core.tasks.model import AnyModel

# Of a score from 0 to 1, and as a share of an error, which is in the target's own unit.
LARGEST_LOSS, LARGEST_RISE = 0.005, 0.02
CHECKED_INPUTS, CALIBRATION_INPUTS = 2, 32
# The quantiser keeps every layer's output for all its inputs.
CALIBRATION_VALUES = 2**22
# Below this many multiply-adds for an input, decoding takes longer than the network.
WORTH_APPROXIMATING = 2e7


def export(
    plan: Plan, trained: Trained, model: AnyModel, context: RunContext, deadline: float = math.inf
) -> tuple[Trained, AnyModel]:
    """Write the bundle again, with the graphs that passed. Also gives the model as it is served.

    Beyond the first runtime, one whose trial would end after `deadline` is left out.
    """
    context.report("exporting")
    metric, manifest = schema_of(model.task).main_metric, plan.manifest
    exporter = Exporter(model, manifest, context, deadline, trained.release.latency_ms or 0)
    exporter.check_exact()
    served = running_on(exporter.model, exporter.quickest_exact())
    found = {
        "latency_ms": latency_ms(served, typical_sample(manifest), manifest),
        "quickest_on": {cpu_kind(): served.runtime_name},
        "example_shape": list(exporter.example.shape),
    }
    exporter.check_fast(metric, trained.val[metric])
    release = trained.release.model_copy(update=found | {"runtimes": exporter.checks})
    graphs = {f"onnx/{k}": np.frombuffer(g, np.uint8) for k, g in exporter.passed_graphs().items()}
    bundle = Bundle(model, plan.spec.as_json(), release)
    save_bundle(bundle, trained.bundle, seen_digests(plan) | graphs)
    return replace(trained, release=release), served if model.device.type == "cpu" else model


class Exporter(RuntimeTrials):
    def __init__(
        self,
        model: AnyModel,
        manifest: Manifest[Any],
        context: RunContext,
        deadline: float,
        torch_latency_ms: float,
    ) -> None:
        self._on_device, self._manifest, self._context = model, manifest, context
        self._deadline, self._samples = deadline, _by_digest(manifest.of("val"))
        self._size = torch_latency_ms / 1000, sum(map(Tensor.numel, model.network.parameters()))
        inputs = (model.read_sample(sample, manifest) for sample in self._samples[:CHECKED_INPUTS])
        super().__init__(model if model.device.type == "cpu" else as_served_on_cpu(model), inputs)
        self._is_dynamic = is_mostly_linear(model.network.backbone)

    def passed_graphs(self) -> dict[str, bytes]:
        in_use = {"int8" if "int8" in c.name else "fp32" for c in self.checks if c.passed}
        return {kind: graph for kind, graph in self.graphs.items() if kind in in_use}

    def check_exact(self) -> None:
        for name in self._context.track("exporting", EXACT_ON_CPU, len(EXACT_ON_CPU)):
            has_export = any(check.passed for check in self.checks)
            if not has_export or self._has_time_for(name, "exact", SECOND_RUNTIME.of(*self._size)):
                self.try_exact(name)
        if not self.checks[0].passed:
            self._context.warn(
                "onnx_unavailable",
                f"The model has no ONNX export that agrees with PyTorch. {self.checks[0].detail} "
                "It is served all the same; another backbone may export.",
            )

    def check_fast(self, metric: str, on_all: float | None) -> None:
        """`on_all` is the exact model's `metric` on the whole validation split."""
        if on_all is None or self._multiply_adds() < WORTH_APPROXIMATING:
            return
        on_device, samples = self._on_device, self._samples[:MOST_CHECKED_SAMPLES]

        def scored(model: AnyModel) -> float:
            also = [model.validation_watcher(self._manifest)]
            scorer = score(model, self._manifest, samples, self._context, "exporting", also=also)
            return math.nan if (found := scorer.scores()[metric]) is None else float(found)

        exact = cache(lambda: on_all if samples == self._samples else scored(on_device))

        def holds_up(model: AnyModel, runtime: Runtime) -> tuple[bool, str]:
            value = scored(twin := running_on(model, runtime))
            on_device.adapt_references(twin, self._manifest, infer_all, self._context)
            detail = f"On {len(samples)} validation samples its {metric} is {value:.4f}"
            is_near = value >= exact() - LARGEST_LOSS
            if not HIGHER_IS_BETTER[metric]:
                is_near = value <= exact() * (1 + LARGEST_RISE)
            return is_near, f"{detail}, against {exact():.4f}."

        if on_device is not self.model:  # A GPU's trial is short, and needs no graph.
            for name in approximate_runtimes(on_device.device):
                self.try_out(name, "fast", on_device, partial(holds_up, on_device))
        if not any(check.passed and check.mode == "exact" for check in self.checks):
            return
        unsuited = STATIC_INT8 if self._is_dynamic else DYNAMIC_INT8
        seconds = fast_trial_seconds(*self._size, len(self._samples))
        for name in approximate_runtimes(self.model.device):
            if name != unsuited and self._has_time_for(name, "fast", seconds):
                self.try_out(name, "fast", self.model, partial(holds_up, self.model))

    def graph(self, precision: str) -> bytes:
        if precision == "int8" and precision not in self.graphs:
            exact, class_layer = self.graph("fp32"), self.model.network.class_layer
            self.graphs[precision] = (
                quantise_dynamically(exact, class_layer)
                if self._is_dynamic
                else quantise(exact, self._calibration_inputs(), class_layer)
            )
        return super().graph(precision)

    def _has_time_for(self, name: str, mode: Mode, seconds: float) -> bool:
        """If not, the runtime's check says so."""
        if self._context.elapsed() + seconds <= self._deadline:
            return True
        detail = (
            f"It was not tried, as the budget did not leave the {max(1, seconds):.0f} seconds that "
            "this takes. To have it, raise train.max_minutes, or give train.epochs in its place."
        )
        self.checks.append(RuntimeCheck(name=name, mode=mode, passed=False, detail=detail))
        return False

    def _calibration_inputs(self) -> list[Tensor]:
        samples, chosen = self._samples[:CALIBRATION_INPUTS], list[Tensor]()
        tracked = self._context.track("exporting", samples, len(samples))
        inputs = (self.model.read_sample(sample, self._manifest) for sample in tracked)
        for values in graph_inputs(self.model, inputs):
            chosen.append(values)
            if sum(map(Tensor.numel, chosen)) >= CALIBRATION_VALUES:
                break
        return chosen

    def _multiply_adds(self) -> int:
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            self.model.run(self.example)
        return int(counter.get_total_flops()) // 2


def _by_digest(samples: list[Sample[Any]]) -> list[Sample[Any]]:
    """An order that is independent of class and name."""
    return sorted(samples, key=lambda sample: sample.digest)
