"""An ONNX graph in int8: static for convolutional networks, dynamic for those of linear layers."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper
from torch import Tensor, nn

from tercel_core.inference.backends import onnxruntime
from tercel_core.inference.onnx_export import INPUT, quietly
from tercel_core.inference.weight_forms import LARGEST_INT8, SMALLEST_PEAK, int8_columns

# Other operations stay in floats, as do the last layers, which place boxes and rank classes.
QUANTISED = ["Conv", "MatMul", "Add", "Relu", "MaxPool"]
RUNTIME_DOMAIN = "com.microsoft"
CONSTANTS = {
    "int8/step": np.array(1 / LARGEST_INT8, np.float32),
    "int8/zero": np.array(128, np.uint8),
    "int8/least": np.array(SMALLEST_PEAK, np.float32),
}


def is_mostly_linear(backbone: nn.Module) -> bool:
    """As transformers and ConvNeXt are. Their outliers leave no fixed scale that fits all."""
    linear = sum(m.weight.numel() for m in backbone.modules() if isinstance(m, nn.Linear))
    return 2 * linear > sum(map(Tensor.numel, backbone.parameters()))


def quantise_dynamically(graph: bytes, class_layer: str) -> bytes:
    """Only the products with weights are in int8, each token at a scale of its own.

    ONNX Runtime's own quantiser has one scale for a batch, so an image's answer would depend on
    the others that came with it.
    """
    model = onnx.load_from_string(graph)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    added, nodes = dict[str, Any](CONSTANTS), list[NodeProto]()
    for node in model.graph.node:
        if node.op_type == "Identity" and node.input[0] in stored:  # Equal weights are stored once.
            stored[node.output[0]] = stored[node.input[0]]
        weight = stored.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight is None or len(weight.dims) != 2 or _is_in(node, class_layer):
            nodes.append(node)
            continue
        rounded, scales = int8_columns(numpy_helper.to_array(weight))
        added[f"{weight.name}/int8"], added[f"{weight.name}/scales"] = rounded, scales
        nodes += _product_in_int8(node.input[0], weight.name, node.output[0])
    used = {output.name for output in model.graph.output}
    used.update(name for node in nodes for name in node.input)
    nodes = [node for node in nodes if node.op_type != "Identity" or node.output[0] in used]
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in model.graph.initializer if tensor.name in used]
    kept += [numpy_helper.from_array(array, name) for name, array in added.items()]
    result = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, kept)
    opsets = [*model.opset_import, helper.make_opsetid(RUNTIME_DOMAIN, 1)]
    quantised = helper.make_model(result, opset_imports=opsets, ir_version=model.ir_version)
    quantised.metadata_props.extend(model.metadata_props)
    return bytes(quantised.SerializeToString())


def _product_in_int8(values: str, weight: str, output: str) -> list[NodeProto]:
    sizes, largest, peaks, scaled, rounded, product = (f"{output}/int8/{n}" for n in range(6))
    step, zero, least = CONSTANTS
    factors = [rounded, f"{weight}/int8", step, f"{weight}/scales", zero]
    return [
        helper.make_node("Abs", [values], [sizes]),
        helper.make_node("ReduceMax", [sizes], [largest], axes=[-1]),
        helper.make_node("Max", [largest, least], [peaks]),
        helper.make_node("Div", [values, peaks], [scaled]),
        helper.make_node("QuantizeLinear", [scaled, step, zero], [rounded]),
        helper.make_node("MatMulIntegerToFloat", factors, [product], domain=RUNTIME_DOMAIN),
        helper.make_node("Mul", [product, peaks], [output]),
    ]


def quantise(graph: bytes, examples: list[Tensor], class_layer: str) -> bytes:
    runtime = onnxruntime()
    from onnxruntime import quantization

    class Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(examples)

        def get_next(self) -> dict[str, object] | None:
            example = next(self.remaining, None)
            return None if example is None else {INPUT: example.contiguous().numpy()}

    with tempfile.TemporaryDirectory(prefix="tercel-") as folder, quietly():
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
        if (is_heavy or follows) and not _is_in(node, class_layer):
            chosen.append(node.name)
            outputs.update(node.output)
    return chosen


def _is_in(node: NodeProto, layer: str) -> bool:
    return bool(node.name.lstrip("/").startswith(layer))
