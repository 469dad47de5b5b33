"""ONNX Runtime and OpenVINO, each loaded with its telemetry off."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tercel_core.hardware import cpu_flags

Session = Callable[[np.ndarray], list[np.ndarray]]
OPENVINO_PRECISIONS = {"fp32": "f32", "int8": "f32", "bf16": "bf16"}
VNNI_FLAGS = {"avx512_vnni", "avx_vnni"}


def onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


@cache
def _openvino() -> Any:
    # Block OpenVINO's model converter, which sends telemetry when it is imported.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


def onnxruntime_session(graph: bytes, threads: int) -> Session:
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # A spinning thread would take its core from decoding and from other requests.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not VNNI_FLAGS & cpu_flags():  # Signed weights of eight bits would overflow there.
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime().InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda values: list(session.run(None, {name: values}))


def openvino_session(graph: bytes, precision: str, threads: int, streams: int) -> Session:
    """`streams` calls can run side by side, with `threads` each."""
    options = {
        "INFERENCE_PRECISION_HINT": OPENVINO_PRECISIONS[precision],
        "INFERENCE_NUM_THREADS": threads * streams,
        "NUM_STREAMS": streams,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
    }
    compiled = _openvino().compile_model(_openvino().read_model(graph), "CPU", options)
    own = threading.local()

    def run(values: np.ndarray) -> list[np.ndarray]:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return list(own.request.infer(values, share_inputs=True).to_tuple())

    return run
