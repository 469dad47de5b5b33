"""The ways to run a model's graph, named as "backend-precision-device"."""

import platform
import threading
import time
from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor

from tercel_core.engine.precision import autocast, cpu_has_native_bf16
from tercel_core.files import fingerprint
from tercel_core.hardware import cpu_count, cpu_flags
from tercel_core.inference.backends import Session, onnxruntime_session, openvino_session
from tercel_core.spec.training import PrecisionName
from tercel_core.tasks.model import AnyModel

# In order of preference, where none is clearly quicker.
EXACT_ON_CPU = ("onnxruntime-fp32-cpu", "openvino-fp32-cpu")
STATIC_INT8, DYNAMIC_INT8 = "openvino-int8-cpu", "onnxruntime-int8-cpu"
CLEARLY_QUICKER = 1.1
TIMED_RUNS, TIMING_SECONDS = 7, 0.3
Graphs = Callable[[str], bytes]

_threads = threading.local()


class ActiveCalls:
    """Counts the threads that are at work. A call that is alone may take every core."""

    def __init__(self) -> None:
        self._count, self._lock = 0, threading.Lock()
        self.cores = min(cpu_count(), torch.get_num_threads())

    def __enter__(self) -> None:
        with self._lock:
            self._count += 1

    def __exit__(self, *details: object) -> None:
        with self._lock:
            self._count -= 1

    @property
    def is_concurrent(self) -> bool:
        return self._count > 1


class Runtime:
    """One thread for each call gives the most images a second, and all threads the least delay."""

    def __init__(
        self, name: str, model: AnyModel, graphs: Graphs, calls: ActiveCalls | None = None
    ) -> None:
        self.name, self._calls, self._model = name, calls or ActiveCalls(), model
        self._backend, self._precision, _ = name.split("-")
        self._graphs, self._cores = graphs, self._calls.cores
        self._graph = model.graph().eval()
        self._wide = self._narrow = self._open(self._cores, 1)

    def prepare_for_concurrency(self) -> None:
        self._narrow = self._open(1, cpu_count())

    def __call__(self, inputs: Tensor) -> list[Tensor]:
        is_concurrent = self._calls.is_concurrent
        threads = 1 if is_concurrent else self._cores
        if getattr(_threads, "count", self._cores) != threads:
            torch.set_num_threads(threads)  # Also for the decoding that follows.
        _threads.count = threads
        if session := self._narrow if is_concurrent else self._wide:
            return [torch.from_numpy(out) for out in session(np.ascontiguousarray(inputs.numpy()))]
        with torch.no_grad(), autocast(cast(PrecisionName, self._precision), inputs.device):
            return [output.float() for output in self._graph(inputs)]

    def seconds_for(self, example: Tensor) -> float:
        self(example)
        times: list[float] = []
        while len(times) < TIMED_RUNS and sum(times) < TIMING_SECONDS:
            began = time.perf_counter()
            self(example)[0].cpu()
            times.append(time.perf_counter() - began)
        return min(times)

    def _open(self, threads: int, streams: int) -> Session | None:
        if self._backend == "torch":
            return None
        graph = self._graphs("int8" if self._precision == "int8" else "fp32")
        if self._backend == "openvino":
            return openvino_session(graph, self._precision, threads, streams)
        return onnxruntime_session(graph, threads)


def plain_runtime(device: torch.device) -> str:
    return f"torch-fp32-{device.type}"


def cpu_kind() -> str:
    """Equal for hosts on which the same runtime should be the quickest."""
    return fingerprint([platform.machine(), sorted(cpu_flags()), ActiveCalls().cores])


def approximate_runtimes(device: torch.device) -> list[str]:
    """Those that this machine runs natively, in the order in which a budget tries them.

    Static int8 is the quickest for convolutions. A transformer loses less in bf16 than in int8.
    """
    if device.type == "cuda":
        return ["torch-fp16-cuda"]
    return [STATIC_INT8, *(["openvino-bf16-cpu"] if cpu_has_native_bf16() else []), DYNAMIC_INT8]


def quickest(runtimes: Iterable[Runtime], example: Tensor) -> Runtime:
    """A later runtime is chosen only if it is clearly quicker."""
    best: tuple[float, Runtime] | None = None
    for runtime in runtimes:
        seconds = runtime.seconds_for(example)
        if best is None or seconds * CLEARLY_QUICKER < best[0]:
            best = seconds, runtime
    assert best
    return best[1]
