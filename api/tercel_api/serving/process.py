"""What runs inside the inference process. Importing this module loads no torch."""

import multiprocessing
import os
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from tercel_core.hardware import cpu_count
from tercel_core.spec.predictions import FailedPrediction, Prediction

if TYPE_CHECKING:
    from tercel_core.inference.model_cache import ModelCache

Answers = list[Prediction | FailedPrediction]
_models: "ModelCache"


def start(device: str, cache_bytes: int) -> None:
    global _models
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    import torch

    from tercel_core.inference.model_cache import ModelCache

    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    _models = ModelCache(device, cache_bytes)


def predict(bundle: Path, files: list[tuple[str, bytes]], min_score: float | None) -> Answers:
    return _models.get(bundle).predict(files, min_score)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)
