"""The servers that users would otherwise write: python -m … plain|litserve BUNDLE PORT.

Both run the model's own decoding and network in eager PyTorch, channels last, so that only the way
of serving differs. Neither looks for unfamiliar images.
"""

import sys
from pathlib import Path

import litserve
import torch
import uvicorn
from fastapi import FastAPI, UploadFile

from tercel_core import subprocesses
from tercel_core.inference.bundle import load_bundle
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
    app, model = FastAPI(), loaded(bundle)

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


if __name__ == "__main__":
    subprocesses.when_orphaned(subprocesses.die_with_children)
    {"plain": plain, "litserve": lit}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
