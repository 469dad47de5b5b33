"""A model's graph as ONNX, in fp32 and in int8."""

import io
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from torch import Tensor

from tercel_core.inference.backends import onnxruntime
from tercel_core.tasks.model import AnyModel

OPSET = 17
INPUT = "input"
# Other operations stay in floats, as do the last layers, which place boxes and rank classes.
QUANTISED = ["Conv", "MatMul", "Add", "Relu", "MaxPool"]


def export_graph(model: AnyModel, example: Tensor) -> bytes:
    """With the classes and the preprocessing as JSON in its metadata, under "tercel"."""
    graph, file = model.graph().eval(), io.BytesIO()
    with _quietly():
        # By tracing, which takes a second where the newer exporter takes ten.
        torch.onnx.export(
            graph,
            (example,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT],
            output_names=list(graph.outputs),
            dynamic_axes={INPUT: graph.free_axes, **graph.outputs},
        )
    exported = onnx.load_from_string(file.getvalue())
    about = {"task": model.task, "classes": model.classes, **model.describe()}
    onnx.helper.set_model_props(exported, {"tercel": json.dumps(about)})
    return bytes(exported.SerializeToString())


def quantise(graph: bytes, examples: list[Tensor], class_layer: str) -> bytes:
    runtime = onnxruntime()
    from onnxruntime import quantization

    class Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(examples)

        def get_next(self) -> dict[str, object] | None:
            example = next(self.remaining, None)
            return None if example is None else {INPUT: example.contiguous().numpy()}

    with tempfile.TemporaryDirectory(prefix="tercel-") as folder, _quietly():
        folded, result = Path(folder, "folded.onnx"), Path(folder, "int8.onnx")
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(folded), 4
        runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        quantization.quantize_static(
            folded,
            result,
            Examples(),
            nodes_to_quantize=_nodes_to_quantise(onnx.load(folded).graph, class_layer),
            op_types_to_quantize=QUANTISED,
            per_channel=True,
            # Weights of seven bits, or CPUs without VNNI would overflow and give other answers.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return result.read_bytes()


def _nodes_to_quantise(graph: onnx.GraphProto, class_layer: str) -> list[str]:
    """Convolutions and products, and the sums and rectifiers that directly follow them."""
    chosen: list[str] = []
    outputs: set[str] = set()
    for node in graph.node:
        is_heavy = node.op_type in ("Conv", "MatMul")
        follows = node.op_type in QUANTISED and outputs.intersection(node.input)
        if (is_heavy or follows) and not node.name.lstrip("/").startswith(class_layer):
            chosen.append(node.name)
            outputs.update(node.output)
    return chosen


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporter's and the quantiser's warnings, as their output is checked anyway."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
