"""A model's graph as ONNX."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch
from torch import Tensor

from tercel_core.tasks.model import AnyModel

OPSET = 17
INPUT = "input"


def export_graph(model: AnyModel, example: Tensor) -> bytes:
    """With the classes and the preprocessing as JSON in its metadata, under "tercel"."""
    graph, file = model.graph().eval(), io.BytesIO()
    with quietly():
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
    about, metadata = {"task": model.task, "classes": model.classes}, onnx.ModelProto()
    onnx.helper.set_model_props(metadata, {"tercel": json.dumps(about | model.describe())})
    # Protobuf merges messages that follow each other, so the weights need not be parsed.
    file.write(metadata.SerializeToString())
    return file.getvalue()


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the exporter's and the quantiser's warnings, as their output is checked anyway."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
