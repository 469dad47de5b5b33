"""Turns a spec with open fields into one that states every choice."""

from operator import attrgetter
from typing import Any

import torch

from tercel_core.context import Workspace
from tercel_core.data.manifest import Manifest
from tercel_core.engine.precision import resolve_precision
from tercel_core.errors import InvalidInput
from tercel_core.hardware import cpu_count
from tercel_core.spec.job import JobSpec, name_from_folder
from tercel_core.spec.tasks import schemas
from tercel_core.tasks.architecture import architecture_named
from tercel_core.tasks.base import AnyTask


def require_fit(spec: JobSpec, task: AnyTask) -> None:
    """Refuse metrics and fields that belong to another task, rather than ignore them."""
    schema, named = task.schema, {f"require.{metric}": metric for metric in spec.require}
    for field, metric in {**named, "train.monitor": spec.train.monitor}.items():
        if metric and metric not in schema.metrics:
            raise InvalidInput(
                "invalid_spec",
                f"{field}: {task.name} has no '{metric}'. Use {', '.join(schema.metrics)}.",
            )
    if spec.train.normalize not in (None, *schema.normalisations):
        takes = ", ".join(schema.normalisations)
        raise InvalidInput("invalid_spec", f"train.normalize: {task.name} takes {takes}.")
    if spec.network.architecture:
        architecture_named(task.name, spec.network.architecture)
    for name, other in schemas().items():
        for field in sorted(other.fields - schema.fields):
            if attrgetter(field)(spec) is not None:
                raise InvalidInput(
                    "invalid_spec", f"{field} is for {name}, not {task.name}. Drop it."
                )


def resolve(
    spec: JobSpec,
    task: AnyTask,
    manifest: Manifest[Any],
    device: torch.device,
    context: Workspace,
) -> JobSpec:
    train = spec.train.with_defaults(
        monitor=task.schema.main_metric, loader_workers=min(8, max(1, cpu_count() // 2))
    )
    if device.type != "cuda" or torch.cuda.is_available():  # A dry run has no GPU to query.
        train = train.replace(precision=resolve_precision(train.precision, device))
    spec = spec.replace(task=task.name, classes=manifest.classes, train=train).with_defaults(
        name=name_from_folder(spec.dataset.title)
    )
    resolved: JobSpec = task.resolve(spec, manifest, device, context)
    return resolved
