"""Checks what the service needs on this machine."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from tercel_core.backbones.published import default_repository, default_weights, local_weights
from tercel_core.errors import TercelError
from tercel_core.hardware import cpu_count, gpu_ids
from tercel_core.secrecy import without_secrets
from tercel_core.state import readiness
from tercel_core.state.jobs import workers
from tercel_core.state.service import Service

Finding = tuple[Literal["ok", "warning", "failed"], str]
LITTLE_ROOM_GB = 5
TORCH_SECONDS = 120
TORCH_PROBE = "import torch, torchvision; print(torch.__version__)"


def run_checks(service: Service) -> Iterator[tuple[str, Finding]]:
    checks: dict[str, Callable[[Service], Finding]] = {
        **{name: partial(_part, require) for name, require in readiness.PARTS.items()},
        "disk": _disk,
        "workers": _workers,
        "folders": _folders,
        "weights": _weights,
        "torch": _torch,
    }
    for name, check in checks.items():
        try:
            yield name, check(service)
        except (TercelError, OSError, subprocess.TimeoutExpired) as error:
            yield name, ("failed", without_secrets(str(error)))


def _part(require: Callable[[Service], None], service: Service) -> Finding:
    require(service)
    return "ok", "It works."


def _disk(service: Service) -> Finding:
    root = service.store.root
    free = shutil.disk_usage(next(f for f in (root, *root.parents) if f.exists())).free / 1e9
    if free < LITTLE_ROOM_GB:
        return "warning", f"Only {free:.1f} GB are free for artifacts. Delete old jobs."
    return "ok", f"{free:.0f} GB are free for artifacts."


def _workers(service: Service) -> Finding:
    readiness.require_database(service)
    with service.database.read() as session:
        alive = workers.alive(session, service.settings.lease_seconds)
    if not alive:
        return "warning", "None is alive, so jobs wait. Run `tercel up` or `tercel worker`."
    return "ok", f"{len(alive)} alive."


def _folders(service: Service) -> Finding:
    settings = service.settings
    named = [("TERCEL_DATA_ROOTS", root) for root in settings.data_roots]
    for variable, folder in [*named, ("TERCEL_WEIGHTS_DIR", settings.weights_dir)]:
        if folder and not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
            return "failed", f"{folder} is no readable folder. Mount it, or change {variable}."
    return "ok", f"Jobs may read {', '.join(map(str, settings.data_roots))}."


def _weights(service: Service) -> Finding:
    folder, has_gpus = service.settings.weights_dir, bool(gpu_ids())
    wanted = default_weights(with_gpu=has_gpus)
    if missing := [n for n in wanted if not local_weights(n, default_repository(n), folder)]:
        return "warning", (
            f"Missing: {', '.join(missing)}. Jobs download them, or do without if they cannot. "
            f"Run `tercel weights fetch{' --all' * has_gpus}`."
        )
    return "ok", f"The {len(wanted)} default ones are on this machine."


def _torch(service: Service) -> Finding:
    """Imports torch in a subprocess, as a broken install can crash on import."""
    command = [sys.executable, "-P", "-c", TORCH_PROBE]
    asked = subprocess.run(command, capture_output=True, text=True, timeout=TORCH_SECONDS)
    if asked.returncode:
        cause = asked.stderr.strip().rpartition("\n")[2] or f"exit code {asked.returncode}"
        return "failed", f"It does not load ({cause}). Install torch and torchvision again."
    version, gpus = asked.stdout.split()[-1], len(gpu_ids())
    if gpus:
        command = [sys.executable, "-P", "-m", "tercel_core.engine.cuda_check"]
        asked = subprocess.run(command, capture_output=True, text=True, timeout=TORCH_SECONDS)
        if problem := asked.stdout.strip() or asked.returncode:
            crashed = "It crashes as it starts CUDA. Update the NVIDIA driver."
            return "warning", f"{crashed if asked.returncode else problem} Jobs use the CPU."
    return "ok", f"{version}, with {gpus} GPUs and {cpu_count()} cores."
