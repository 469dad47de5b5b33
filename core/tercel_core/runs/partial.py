"""Runs that fit a network and publish none: a sweep's trial, a fold, and a further node."""

from pathlib import Path
from typing import Any

from tercel_core.context import Rendezvous, RunContext
from tercel_core.data.folds import in_fold
from tercel_core.data.manifest import Manifest
from tercel_core.data.split import SplitMemory, require_trainable
from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.engine.precision import choose_device
from tercel_core.errors import InvalidInput, RunFailed
from tercel_core.inference.bundle import load_bundle
from tercel_core.pipeline.distributed.launch import help_to_fit
from tercel_core.pipeline.publish import Publisher
from tercel_core.pipeline.records import Plan
from tercel_core.pipeline.resume import data_revision
from tercel_core.pipeline.search.listing import time_candidate
from tercel_core.pipeline.testing import score_test_split
from tercel_core.pipeline.validation import forget_bests
from tercel_core.pipeline.verify import conclude, verify
from tercel_core.runs.train import fit_best, read_for_training
from tercel_core.spec.dataset import SplitSpec
from tercel_core.spec.events import Compared
from tercel_core.spec.job import JobSpec
from tercel_core.tasks.base import AnyTask

# The bundles that `init_from` and `teacher` stand for.
GivenModels = tuple[Path | None, Path | None]
# Its number, from 0, and how many there are.
Fold = tuple[int, int]


def run_trial(spec: JobSpec, context: RunContext, memory: SplitMemory, given: GivenModels) -> None:
    """It ends where verifying begins, so `train` on a copy of its folder goes on from there."""
    context.is_trial = True
    read = read_for_training(spec, context, memory)
    plan, fitted, tried = fit_best(*read, context, *given, Publisher())
    conclude([fitted.weights_moved, fitted.resume_loads], context)
    # Its sweep works out from this how long testing it would take.
    for candidate in (each for each in tried if each.chosen and each.latency_ms is None):
        model = load_bundle(context.output / fitted.best.bundle).model
        time_candidate(candidate, plan, model, context)
        context.emit(Compared(candidates=tried))
    if not fitted.is_stopped:
        forget_bests(context.output, fitted.best.best.step, keep=1)
        Checkpoints(context.output).previous.unlink(missing_ok=True)


def run_fold(
    spec: JobSpec, context: RunContext, memory: SplitMemory, given: GivenModels, fold: Fold
) -> None:
    plan, fitted, _ = fit_best(*_read(spec, context, memory, fold), context, *given, Publisher())
    model = verify(plan, fitted, choose_device(context.device), context).model
    if score_test_split(model, plan, context) is None:
        raise InvalidInput("too_few_samples", "folds: one of them has no sample. Lower it.")
    forget_bests(context.output, fitted.best.best.step, keep=1)


def run_node(
    spec: JobSpec,
    context: RunContext,
    memory: SplitMemory,
    given: GivenModels,
    fold: Fold | None,
    at: Rendezvous,
) -> None:
    """`spec` is as node 0 has resolved it. This returns only by raising, or by being killed."""
    manifest = _read(spec, context, memory, fold)[2]
    if data_revision(manifest) != at.data:
        raise RunFailed(
            "data_differs",
            "Two of the job's nodes have read different samples or labels. Give every worker the "
            "same files under that path, or upload the data set.",
        )
    plan = Plan(spec, manifest, given[0], {}, None, is_fitted=False, teacher=given[1])
    help_to_fit(plan, choose_device(context.device), context, at)


def _read(
    spec: JobSpec, context: RunContext, memory: SplitMemory, fold: Fold | None
) -> tuple[JobSpec, AnyTask, Manifest[Any]]:
    spec, task, manifest = read_for_training(spec, context, memory)
    if fold:
        manifest = task.placed(in_fold(manifest, *fold, spec.dataset.split or SplitSpec()))
        require_trainable(manifest)
    return spec, task, manifest
