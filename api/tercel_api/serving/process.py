"""The inference process: python -m tercel_api.serving.process DEVICE CACHE_BYTES SOCKET…

It has a thread for each socket. A message with no files loads and warms its model.
"""

import logging
import os
import pickle
import socket
import sys
import threading
from typing import TYPE_CHECKING

import torch

from tercel_api.serving.messages import LENGTH, Answers, Files, Wanted, framed
from tercel_core import subprocesses
from tercel_core.data.decoding.cases import Case
from tercel_core.engine.memory import is_out_of_memory
from tercel_core.errors import RunFailed, TercelError, TooLarge
from tercel_core.hardware import cpu_count
from tercel_core.preloading import load_torch_and_timm
from tercel_core.spec.monitoring import Observation
from tercel_core.spec.predictions import FailedPrediction

if TYPE_CHECKING:
    from tercel_core.inference.model_cache import ModelCache

log = logging.getLogger(__name__)


def answer(models: "ModelCache", wanted: Wanted, files: Files) -> Answers:
    predictor = models.get(wanted.bundle)
    runtime = predictor.runtime(wanted.mode)
    if not files:
        models.trim()
        return Answers(runtime.name, [])
    seen: dict[int, Observation] = {}
    with models.calls:
        may_join = wanted.joins_files or wanted.previews
        cases = predictor.model.cases(files) if may_join else [Case([n], f) for n, f in files]
        options = wanted.min_score, wanted.mode, wanted.previews
        found = predictor.predict_cases(cases, *options, seen if wanted.is_observed else None)
    errors = (each.error if isinstance(each, FailedPrediction) else None for each in found)
    items = [(a.model_dump_json(), e) for a, e in zip(found, errors, strict=True)]
    return Answers(runtime.name, items, seen)


def serve(models: "ModelCache", descriptor: int) -> None:
    with socket.socket(fileno=descriptor) as lane, lane.makefile("rb") as incoming:
        while head := incoming.read(LENGTH.size):
            reply: Answers | TercelError
            try:
                reply = answer(models, *pickle.loads(incoming.read(*LENGTH.unpack(head))))
            except Exception as error:
                reply = _as_tercel_error(error)
            lane.sendall(b"".join(framed(reply)))


def _as_tercel_error(error: Exception) -> TercelError:
    if isinstance(error, TercelError):
        return type(error)(error.code, error.detail)
    if is_out_of_memory(error):
        return TooLarge("out_of_memory", "Memory ran out. Send fewer or smaller files at a time.")
    log.error("A prediction failed.", exc_info=error)
    return RunFailed(
        "model_failed",
        f"The model could not run ({type(error).__name__}). Check TERCEL_SERVE_DEVICE; the API's "
        "log has the traceback.",
    )


def main(device: str, cache_bytes: str, *descriptors: str) -> None:
    subprocesses.when_orphaned(lambda: os._exit(0))
    load_torch_and_timm()
    from tercel_core.inference.model_cache import ModelCache

    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    torch.backends.cudnn.allow_tf32 = False  # Set once, as all threads share the flag.
    models = ModelCache(device, int(cache_bytes))
    threads = [threading.Thread(target=serve, args=(models, int(d))) for d in descriptors]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
