"""Turns a spec with open fields into one that states every choice."""

from operator import attrgetter
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.engine.precision import resolve_precision
from tercel_core.errors import InvalidInput
from tercel_core.hardware import cpu_count
from tercel_core.spec.job import JobSpec, name_from_folder
from tercel_core.tasks.base import Task
from tercel_core.tasks.registry import TASKS


def require_fit(spec: JobSpec, task: Task[Any]) -> None:
    """Refuse metrics and fields that belong to another task, rather than ignore them."""
    named = {f"require.{metric}": metric for metric in spec.require}
    for field, metric in {**named, "train.monitor": spec.train.monitor}.items():
        if metric and metric not in task.metrics:
            raise InvalidInput(
                "invalid_spec",
                f"{field}: {task.name} has no '{metric}'. Use {', '.join(task.metrics)}.",
            )
    if spec.train.normalize not in (None, *task.normalisations):
        raise InvalidInput(
            "invalid_spec", f"train.normalize: {task.name} takes {', '.join(task.normalisations)}."
        )
    for other in TASKS.values():
        for field in other.own_fields:
            if field not in task.own_fields and attrgetter(field)(spec) is not None:
                raise InvalidInput(
                    "invalid_spec", f"{field} is for {other.name}, not {task.name}. Drop it."
                )


def resolve(
    spec: JobSpec,
    task: Task[Any],
    manifest: Manifest[Any],
    device: torch.device,
    context: RunContext,
) -> JobSpec:
    train = spec.train.with_defaults(
        monitor=task.metrics[0], loader_workers=min(8, max(1, cpu_count() // 2))
    )
    if device.type != "cuda" or torch.cuda.is_available():  # A dry run is lent no GPU to ask.
        train = train.replace(precision=resolve_precision(train.precision, device))
    spec = spec.replace(task=task.name, classes=manifest.classes, train=train).with_defaults(
        name=name_from_folder(spec.dataset.title)
    )
    return task.resolve(spec, manifest, device, context)
