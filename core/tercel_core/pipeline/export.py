"""Exports a model, and finds out on validation samples which runtimes may serve it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from tercel_core.context import Reporter
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import Interrupted
from tercel_core.inference.bundle import Bundle, load_bundle, save_bundle
from tercel_core.inference.onnx_export import export_graph, quantise
from tercel_core.inference.predictor import infer_all, running_on
from tercel_core.inference.runtimes import EXACT_ON_CPU, Runtime, approximate_runtimes
from tercel_core.inference.scoring import score
from tercel_core.pipeline.records import Plan, Trained
from tercel_core.pipeline.seen import seen_digests
from tercel_core.spec.serving import Mode, RuntimeCheck
from tercel_core.spec.tasks import schema_of
from tercel_core.tasks.model import AnyModel

# The largest difference from PyTorch, as a share of an output's largest value.
TOLERANCE = 2e-3
LARGEST_LOSS = 0.005
CHECKED_INPUTS, CALIBRATION_INPUTS = 3, 32
# The quantiser keeps every layer's output for all its inputs.
CALIBRATION_VALUES = 2**22
MOST_CHECKED_SAMPLES = 1000
# Below this many multiply-adds for an input, decoding takes longer than the network.
WORTH_APPROXIMATING = 2e7


def export(plan: Plan, trained: Trained, model: AnyModel, context: Reporter) -> Trained:
    """Write the bundle again, with the graphs that passed their checks."""
    context.report("exporting")
    on_cpu = model if model.device.type == "cpu" else load_bundle(trained.bundle).model
    exporter, metric = Exporter(on_cpu, plan.manifest, context), schema_of(model.task).main_metric
    exporter.check_exact()
    exporter.check_fast(model, metric, trained.val[metric])
    checked = {"runtimes": exporter.checks, "example_shape": exporter.example_shape}
    release = trained.release.model_copy(update=checked)
    graphs = {f"onnx/{k}": np.frombuffer(g, np.uint8) for k, g in exporter.passed_graphs().items()}
    bundle = Bundle(model, plan.spec.as_json(), release)
    save_bundle(bundle, trained.bundle, seen_digests(plan) | graphs)
    return replace(trained, release=release)


class Exporter:
    """`model` is on the CPU, where graphs are made and run."""

    def __init__(self, model: AnyModel, manifest: Manifest[Any], context: Reporter) -> None:
        self._model, self._manifest, self._context = model, manifest, context
        self._inputs = self._graph_inputs()
        self._graphs: dict[str, bytes] = {}
        self.checks: list[RuntimeCheck] = []
        self.example_shape = list(self._inputs[0].shape)

    def passed_graphs(self) -> dict[str, bytes]:
        in_use = {
            "int8" if "int8" in check.name else "fp32" for check in self.checks if check.passed
        }
        return {kind: graph for kind, graph in self._graphs.items() if kind in in_use}

    def check_exact(self) -> None:
        probes = [*self._inputs[:CHECKED_INPUTS], self._of_another_shape(self._inputs[0])]
        with torch.no_grad():
            expected = [self._model.run(probe) for probe in probes]

        def agrees(runtime: Runtime) -> tuple[bool, str]:
            worst = max(map(_deviation, map(runtime, probes), expected))
            return worst <= TOLERANCE, f"Its outputs differ from PyTorch's by {worst:.1g} at most."

        for name in self._context.track("exporting", EXACT_ON_CPU, len(EXACT_ON_CPU)):
            self._try_out(name, "exact", self._model, agrees)
        if not self.checks[0].passed:
            self._context.warn(
                "onnx_unavailable",
                f"The model has no ONNX export that agrees with PyTorch. {self.checks[0].detail} "
                "It is served all the same; another backbone may export.",
            )

    def check_fast(self, on_device: AnyModel, metric: str, on_all: float | None) -> None:
        """`on_all` is the exact model's `metric` on the whole validation split."""
        if on_all is None or self._multiply_adds() < WORTH_APPROXIMATING:
            return
        samples = _spread(self._manifest.of("val"), MOST_CHECKED_SAMPLES)

        def scored(model: AnyModel) -> float:
            scores = score(model, self._manifest, samples, self._context, "exporting").scores()
            return scores[metric] or 0.0

        exact = on_all if len(samples) == len(self._manifest.of("val")) else scored(on_device)

        def holds_up(model: AnyModel, runtime: Runtime) -> tuple[bool, str]:
            value = scored(twin := running_on(model, runtime))
            on_device.adapt_references(twin, self._manifest, infer_all, self._context)
            detail = f"On {len(samples)} validation samples its {metric} is {value:.4f}"
            return value >= exact - LARGEST_LOSS, f"{detail}, against {exact:.4f}."

        backends = {
            "torch",
            *(check.name.partition("-")[0] for check in self.checks if check.passed),
        }
        for model in {m.device.type: m for m in (on_device, self._model)}.values():
            for name in approximate_runtimes(model.device):
                if name.partition("-")[0] in backends:
                    self._try_out(name, "fast", model, partial(holds_up, model))

    def _try_out(
        self, name: str, mode: Mode, model: AnyModel, test: Callable[[Runtime], tuple[bool, str]]
    ) -> None:
        try:
            passed, detail = test(Runtime(name, model, self._graph))
        except (Interrupted, MemoryError):
            raise
        except Exception as error:  # Each tool fails in its own way on layers that it lacks.
            passed, detail = False, f"It failed: {' '.join(str(error).split()):.200}"
        self.checks.append(RuntimeCheck(name=name, mode=mode, passed=passed, detail=detail))

    def _graph(self, precision: str) -> bytes:
        if precision not in self._graphs:
            self._graphs[precision] = (
                export_graph(self._model, self._inputs[0])
                if precision == "fp32"
                else quantise(self._graph("fp32"), self._inputs, self._model.network.class_layer)
            )
        return self._graphs[precision]

    def _graph_inputs(self) -> list[Tensor]:
        """What the graph is given for some validation samples; of a tiled one, a middle tile."""
        seen: list[Tensor] = []
        some_outputs: dict[torch.Size, list[Tensor]] = {}

        def note(inputs: Tensor) -> list[Tensor]:
            seen.append(inputs)
            if inputs.shape not in some_outputs:  # Any of the right shape will do.
                some_outputs.clear()
                some_outputs[inputs.shape] = self._model.run(inputs)
            return [output.clone() for output in some_outputs[inputs.shape]]

        inputs: list[Tensor] = []
        samples = _spread(self._manifest.of("val"), CALIBRATION_INPUTS)
        for sample in self._context.track("exporting", samples, len(samples)):
            given = self._model.read_sample(sample, self._manifest)
            list(infer_all(running_on(self._model, note), [given]))
            inputs.append(seen[len(seen) // 2].contiguous())
            seen.clear()
            if sum(map(Tensor.numel, inputs)) >= CALIBRATION_VALUES:
                break
        return inputs

    def _of_another_shape(self, inputs: Tensor) -> Tensor:
        """Tracing can fix an axis's size by mistake, so the check also uses a second size."""
        graph = self._model.graph()
        for axis in graph.free_axes:
            step = graph.size_steps.get(axis, 1)
            inputs = torch.cat([inputs, inputs.narrow(axis, 0, step).flip(axis)], axis)
        return inputs

    def _multiply_adds(self) -> int:
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            self._model.run(self._inputs[0])
        return int(counter.get_total_flops()) // 2


def export_passes(validation: int) -> int:
    """About how many of PyTorch's predictions the export costs, for a time budget."""
    return min(validation, CALIBRATION_INPUTS) + min(validation, MOST_CHECKED_SAMPLES) // 2 + 6


def _spread(samples: list[Sample[Any]], most: int) -> list[Sample[Any]]:
    """A sample that is chosen by content hash, and so independent of class and name."""
    return sorted(samples, key=lambda sample: sample.digest)[:most]


def _deviation(outputs: list[Tensor], expected: list[Tensor]) -> float:
    pairs = zip(outputs, expected, strict=True)
    worst = max(
        float((ours - theirs).abs().nan_to_num(math.inf).max() / theirs.abs().max().clamp(min=1))
        if ours.shape == theirs.shape
        else math.inf
        for ours, theirs in pairs
    )
    return math.inf if math.isnan(worst) else worst
