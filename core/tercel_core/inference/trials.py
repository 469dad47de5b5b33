"""Makes a model's ONNX graphs, and tries the runtimes on them."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from tercel_core.errors import Interrupted
from tercel_core.inference.onnx_export import export_graph
from tercel_core.inference.predictor import infer_all, running_on
from tercel_core.inference.runtimes import Runtime, plain_runtime, quickest
from tercel_core.spec.serving import Mode, RuntimeCheck
from tercel_core.tasks.model import AnyModel

# The largest difference from PyTorch, as a share of an output's largest value.
TOLERANCE = 2e-3
Test = Callable[[Runtime], tuple[bool, str]]


class RuntimeTrials:
    """`model` is on the CPU, where graphs are made and run. `inputs` are some that it has read."""

    def __init__(self, model: AnyModel, inputs: Iterable[Any]) -> None:
        self.model, self.graphs, self.checks = model, dict[str, bytes](), list[RuntimeCheck]()
        probes = list(graph_inputs(model, inputs))
        self.example = probes[0]
        self._probes = [*probes, _of_another_shape(model, self.example)]
        with torch.no_grad():
            self._expected = [model.run(probe) for probe in self._probes]
        self._exact: list[Runtime] = []

    def graph(self, precision: str) -> bytes:
        if precision == "fp32" and precision not in self.graphs:
            self.graphs[precision] = export_graph(self.model, self.example)
        return self.graphs[precision]

    def try_exact(self, name: str) -> None:
        if runtime := self.try_out(name, "exact", self.model, self._agrees):
            self._exact.append(runtime)

    def try_out(self, name: str, mode: Mode, model: AnyModel, test: Test) -> Runtime | None:
        """Record its check, and give the runtime if it passed."""
        runtime = None
        try:
            passed, detail = test(runtime := Runtime(name, model, self.graph))
        except (Interrupted, MemoryError):
            raise
        except Exception as error:  # Each tool fails in its own way on layers that it lacks.
            passed, detail = False, f"It failed: {' '.join(str(error).split()):.200}"
        self.checks.append(RuntimeCheck(name=name, mode=mode, passed=passed, detail=detail))
        return runtime if passed else None

    def quickest_exact(self) -> Runtime:
        """The one that a predictor on this machine takes. The others' memory is freed."""
        plain = Runtime(plain_runtime(self.model.device), self.model, self.graph)
        self._exact = [quickest([*self._exact, plain], self.example)]
        return self._exact[0]

    def _agrees(self, runtime: Runtime) -> tuple[bool, str]:
        worst = max(map(_deviation, map(runtime, self._probes), self._expected))
        return worst <= TOLERANCE, f"Its outputs differ from PyTorch's by {worst:.1g} at most."


def graph_inputs(model: AnyModel, inputs: Iterable[Any]) -> Iterator[Tensor]:
    """What the graph is given for each input; of a tiled one, a middle tile."""
    seen: list[Tensor] = []
    some_outputs: dict[torch.Size, list[Tensor]] = {}

    def note(values: Tensor) -> list[Tensor]:
        seen.append(values)
        if values.shape not in some_outputs:  # Any of the right shape will do.
            some_outputs.clear()
            some_outputs[values.shape] = model.run(values)
        return [output.clone() for output in some_outputs[values.shape]]

    for given in inputs:
        list(infer_all(running_on(model, note), [given]))
        yield seen[len(seen) // 2].contiguous()
        seen.clear()


def _of_another_shape(model: AnyModel, values: Tensor) -> Tensor:
    """Tracing can fix an axis's size by mistake, so the check also uses a second size."""
    graph = model.graph()
    for axis in graph.free_axes:
        step = graph.size_steps.get(axis, 1)
        values = torch.cat([values, values.narrow(axis, 0, step).flip(axis)], axis)
    return values


def _deviation(outputs: list[Tensor], expected: list[Tensor]) -> float:
    pairs = zip(outputs, expected, strict=True)
    worst = max(
        float((ours - theirs).abs().nan_to_num(math.inf).max() / theirs.abs().max().clamp(min=1))
        if ours.shape == theirs.shape
        else math.inf
        for ours, theirs in pairs
    )
    return math.inf if math.isnan(worst) else worst
