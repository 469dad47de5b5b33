"""A training run: read, split and resolve, then fit on one device or several."""

from pathlib import Path
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.data.sources.opening import open_source
from tercel_core.data.split import SplitMemory, require_trainable
from tercel_core.engine.precision import choose_device
from tercel_core.hardware import cpu_count
from tercel_core.pipeline.announce import announce_findings, announce_plan
from tercel_core.pipeline.distributed.launch import fit_on_ranks
from tercel_core.pipeline.fit import Plan, Trained, fit
from tercel_core.pipeline.read import read_source
from tercel_core.pipeline.resolve import resolve
from tercel_core.pipeline.warm_start import inherit_settings
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.tasks.base import Task


def train(
    spec: JobSpec | dict[str, Any],
    context: RunContext,
    memory: SplitMemory | None = None,
    earlier_model: Path | None = None,
) -> Trained:
    """Train, or go on from the checkpoint in the context's output folder.

    `earlier_model` is a bundle whose weights the run starts from.
    """
    device = choose_device(context.device)
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    plan = plan_training(parse_spec(spec), device, context, memory, earlier_model)
    announce_plan(plan.spec, plan.manifest, context)
    trained = (fit_on_ranks if plan.spec.train.devices > 1 else fit)(plan, device, context)
    assert trained, "the lead's result is what comes back"
    return trained


def plan_training(
    spec: JobSpec,
    device: torch.device,
    context: RunContext,
    memory: SplitMemory | None,
    earlier_model: Path | None,
) -> Plan:
    spec, task, manifest = read_for_training(spec, context, memory)
    spec = resolve(inherit_settings(spec, task, earlier_model), task, manifest, device, context)
    return Plan(spec, manifest, earlier_model)


def read_for_training(
    spec: JobSpec, context: RunContext, memory: SplitMemory | None = None
) -> tuple[JobSpec, Task[Any], Manifest[Any]]:
    spec, task, manifest = read_source(spec, open_source(spec.dataset, context), context, memory)
    announce_findings(manifest, context)
    require_trainable(manifest)
    return spec, task, manifest
