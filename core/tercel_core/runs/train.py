"""A training run: read, split and resolve, then fit on one device or several."""

from pathlib import Path
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.data.roots import locate, require_folder
from tercel_core.data.split import SplitMemory, assign_splits, require_trainable
from tercel_core.data.walk import list_files
from tercel_core.engine.precision import choose_device
from tercel_core.hardware import cpu_count
from tercel_core.runs.announce import announce_findings, announce_plan
from tercel_core.runs.fit import Plan, Trained, fit
from tercel_core.runs.launch import fit_on_ranks
from tercel_core.runs.resolve import require_fit, resolve
from tercel_core.runs.warm_start import inherit_settings
from tercel_core.spec.dataset import SplitSpec
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.tasks.base import Task
from tercel_core.tasks.registry import task_for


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
    spec, task, manifest = read_for_training(parse_spec(spec), context, memory)
    spec = resolve(inherit_settings(spec, task, earlier_model), task, manifest, device, context)
    announce_plan(spec, manifest, context)
    plan = Plan(spec, manifest, earlier_model)
    trained = (fit_on_ranks if spec.train.devices > 1 else fit)(plan, device, context)
    assert trained, "the lead's result is what comes back"
    return trained


def read_for_training(
    spec: JobSpec, context: RunContext, memory: SplitMemory | None = None
) -> tuple[JobSpec, Task[Any], Manifest[Any]]:
    context.report("checking")
    folder = require_folder(locate(spec.dataset.path, context.data_roots))
    files = list_files(folder, context.data_roots)
    task = task_for(spec.task, files)
    require_fit(spec, task)
    split = spec.dataset.split or SplitSpec()
    manifest = task.review(assign_splits(task.read(files, spec, context), split, memory))
    announce_findings(manifest, context)
    require_trainable(manifest)
    return spec.replace(dataset=spec.dataset.replace(split=split)), task, manifest
