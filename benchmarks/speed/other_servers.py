"""The servers that users would otherwise write: python -m … NAME BUNDLE PORT.

All run the model's own decoding and network, in eager PyTorch with channels last or as its ONNX
graph, so that only the way of serving differs. None looks for unfamiliar images or for drift.
"""

import sys
from functools import partial
from pathlib import Path

import litserve
import torch
import uvicorn
from fastapi import FastAPI, UploadFile

from tercel_core import subprocesses
from tercel_core.inference.backends import onnxruntime
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.onnx_export import INPUT
from tercel_core.inference.predictor import running_on
from tercel_core.spec.predictions import AnswerOptions


def loaded(bundle: str):
    model = load_bundle(Path(bundle)).model
    model.references = {}
    return model


@torch.inference_mode()
def answers(model, inputs: list) -> list[dict]:
    pairs = zip(inputs, model.infer(inputs), strict=True)
    return [model.answer("a", *pair, AnswerOptions()).model_dump() for pair in pairs]


def plain(bundle: str, port: int) -> None:
    behind_fastapi(loaded(bundle), port)


def onnx(bundle: str, port: int, threads: int = 0) -> None:
    """With no `threads`, it has the library's defaults."""
    options, graph = onnxruntime().SessionOptions(), BundleFile(Path(bundle)).graph("fp32")
    options.intra_op_num_threads = threads
    session = onnxruntime().InferenceSession(graph, options)
    torch.set_num_threads(1)

    def run(inputs: torch.Tensor) -> list[torch.Tensor]:
        return [*map(torch.from_numpy, session.run(None, {INPUT: inputs.contiguous().numpy()}))]

    behind_fastapi(running_on(loaded(bundle), run), port)


def behind_fastapi(model, port: int) -> None:
    app = FastAPI()

    @app.post("/predict")
    def predict(files: UploadFile) -> dict:
        return answers(model, [model.read(files.file.read())])[0]

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error")


class Batching(litserve.LitAPI):
    def setup(self, device):
        self.model = loaded(self.bundle)

    def decode_request(self, request):
        return self.model.read(request["files"].file.read())

    def batch(self, inputs):
        return inputs

    def predict(self, inputs):
        return answers(self.model, inputs)


def lit(bundle: str, port: int) -> None:
    api = Batching(max_batch_size=8, batch_timeout=0.002)
    api.bundle = bundle
    server = litserve.LitServer(api, accelerator="cpu", timeout=False)
    server.run(host="127.0.0.1", port=port, log_level="error", generate_client_file=False)


SERVERS = {"plain": plain, "litserve": lit, "onnx": onnx, "onnx-1": partial(onnx, threads=1)}

if __name__ == "__main__":
    subprocesses.when_orphaned(subprocesses.die_with_children)
    SERVERS[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
