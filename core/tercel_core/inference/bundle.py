"""A model as one safetensors file, with all else that it needs as JSON in the file's metadata."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save

from tercel_core.engine.precision import choose_device, place
from tercel_core.errors import NotFound, RunFailed
from tercel_core.files import write_atomically
from tercel_core.tasks.base import AnyModel
from tercel_core.tasks.registry import task_named

BUNDLE_VERSION = 1


@dataclass(frozen=True)
class Bundle:
    model: AnyModel
    spec: dict[str, Any]


def save_bundle(bundle: Bundle, path: Path) -> None:
    model = bundle.model
    weights = {
        name: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in model.network.state_dict().items()
    }
    record = {
        "version": BUNDLE_VERSION,
        "task": model.task,
        "classes": model.classes,
        "settings": model.settings(),
        "spec": bundle.spec,
        "sha256": _checksum(weights),
    }
    write_atomically(path, save(weights, {"tercel": json.dumps(record)}))


def load_bundle(path: Path, device: str | None = "cpu") -> Bundle:
    record, weights = _read(path)
    # Building a network draws random weights, which must not disturb a run's random stream.
    with torch.random.fork_rng(devices=[]):
        model = task_named(record["task"]).load(record["classes"], record["settings"])
    try:
        model.network.load_state_dict(weights)
    except RuntimeError as error:
        raise _damaged(path, error) from None
    place(model.network.eval(), choose_device(device))
    return Bundle(model, record["spec"])


def _read(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["tercel"])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version = int(record["version"])
    except FileNotFoundError:
        raise NotFound("bundle_missing", f"The model file {path.name} is gone.") from None
    except Exception as error:
        raise _damaged(path, error) from None
    if version > BUNDLE_VERSION:
        raise RunFailed("newer_format", f"{path.name} comes from a newer Tercel; upgrade this one.")
    if _checksum(weights) != record.get("sha256"):
        raise _damaged(path, "its weights do not match their checksum")
    return record, weights


def _checksum(weights: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].numpy().tobytes())
    return digest.hexdigest()


def _damaged(path: Path, reason: object) -> RunFailed:
    return RunFailed(
        "damaged_bundle",
        f"{path.name} is damaged or is no Tercel model ({str(reason)[:300]}). Restore it from a "
        "backup, or train again.",
    )
