"""A training run: read, split, resolve, train, check, score."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.data.roots import locate, require_folder
from tercel_core.data.split import SplitMemory, assign_splits, require_trainable
from tercel_core.data.walk import list_files
from tercel_core.engine.precision import choose_device
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.trainer import Trainer
from tercel_core.errors import NotFound, RunFailed
from tercel_core.hardware import cpu_count
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.scoring import score
from tercel_core.runs import closing
from tercel_core.runs.announce import announce_findings, announce_plan
from tercel_core.runs.judge import ValidationJudge, forget_bests
from tercel_core.runs.resolve import require_fit, resolve
from tercel_core.runs.resume import find_state, identity_of
from tercel_core.spec.dataset import SplitSpec
from tercel_core.spec.events import Scored
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.results import BadCase, Best, Check, Scores, Verification
from tercel_core.tasks.base import Task
from tercel_core.tasks.registry import task_for

TOLERATED_OVERRUN = 1.1


@dataclass(frozen=True)
class Trained:
    spec: JobSpec
    manifest: Manifest[Any]
    bundle: Path
    best: Best
    val: Scores
    test: Scores | None
    bad_cases: list[BadCase]
    verification: Verification


def train(
    spec: JobSpec | dict[str, Any], context: RunContext, memory: SplitMemory | None = None
) -> Trained:
    """Train, or go on from the checkpoint in the context's output folder."""
    device = choose_device(context.device)
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    spec, task, manifest = read_for_training(parse_spec(spec), context, memory)
    spec = resolve(spec, task, manifest, device, context)
    identity = identity_of(spec, manifest)
    state = find_state(identity, context)
    announce_plan(spec, manifest, context)

    torch.manual_seed(spec.train.seed)
    setup = task.prepare(spec, manifest, device, context)
    initial = closing.parameters_of(setup.model.network)
    settings = LoopSettings.of(spec.train)
    judge = ValidationJudge(setup, manifest, spec, context)
    trainer = Trainer(setup.workload, judge, settings, context, identity)
    leader = trainer.run(state)

    context.report("verifying", fraction=1.0, eta_seconds=None)
    bundle = context.output / leader.bundle
    try:
        model = load_bundle(bundle, str(device)).model
    except (RunFailed, NotFound) as error:
        model, val = setup.model, leader.scores
        reloads = Check(name="best_reloads", passed=False, detail=error.detail)
    else:
        val = score(model, manifest, manifest.of("val"), context, "verifying").scores()
        reloads = closing.best_reloads(leader.scores, val, settings.monitor)
        context.emit(Scored(split="val", scores=val))
    checks = [
        closing.weights_moved(initial, model.network),
        reloads,
        closing.resume_loads(trainer, Trainer(setup.workload, judge, settings, context, identity)),
        closing.meets_require(spec.require, val),
    ]
    verification = closing.conclude(checks, context)

    test = None
    if manifest.of("test"):
        test = score(model, manifest, manifest.of("test"), context).scores()
        context.emit(Scored(split="test", scores=test))
    forget_bests(context.output, leader.best.step, keep=1)
    trainer.checkpoints.previous.unlink(missing_ok=True)
    _warn_of_overrun(settings.max_minutes, context)
    return Trained(spec, manifest, bundle, leader.best, val, test, leader.bad_cases, verification)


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


def _warn_of_overrun(max_minutes: float | None, context: RunContext) -> None:
    if max_minutes and context.elapsed() > 60 * max_minutes * TOLERATED_OVERRUN:
        context.warn(
            "budget_exceeded",
            f"The run took {context.elapsed() / 60:.2f} minutes, as reading and scoring the data "
            f"left too little of the {max_minutes:g} allowed. Raise train.max_minutes.",
        )
