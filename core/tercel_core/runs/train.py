"""A training run: read, resolve, fit, verify, publish, export and analyse."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from tercel_core.context import Reporter, RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.data.sources.opening import open_source
from tercel_core.data.split import SplitMemory, require_trainable
from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.engine.precision import choose_device
from tercel_core.errors import InvalidInput, RunFailed
from tercel_core.hardware import cpu_count
from tercel_core.pipeline.analyse import review
from tercel_core.pipeline.announce import announce_findings, announce_plan
from tercel_core.pipeline.budget import (
    deadline_after_publishing,
    deadline_to_export,
    time_to_review,
    warn_of_overrun,
)
from tercel_core.pipeline.export import export
from tercel_core.pipeline.learnable import require_learnable
from tercel_core.pipeline.optional import warning_on_failure
from tercel_core.pipeline.publish import Publisher, package
from tercel_core.pipeline.read import read_source
from tercel_core.pipeline.records import Fitted, Plan, Trained
from tercel_core.pipeline.resolve import resolve
from tercel_core.pipeline.resume import plan_run
from tercel_core.pipeline.search.competition import Competition
from tercel_core.pipeline.search.listing import announce_latency
from tercel_core.pipeline.search.single import fit_single
from tercel_core.pipeline.seen import sides_so_far
from tercel_core.pipeline.validation import forget_bests
from tercel_core.pipeline.verify import VerifiedModel, verify
from tercel_core.pipeline.warm_start import inherit_settings
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.results import Candidate
from tercel_core.tasks.base import AnyTask
from tercel_core.tasks.registry import task_named


def train(
    spec: JobSpec | dict[str, Any],
    context: RunContext,
    memory: SplitMemory | None = None,
    earlier_model: Path | None = None,
    publisher: Publisher | None = None,
    teacher: Path | None = None,
) -> Trained:
    """Train, or go on from the checkpoint in the context's output folder.

    `earlier_model` is a bundle whose weights the run starts from, and `teacher` one to distil from.
    """
    device, publisher = choose_device(context.device), publisher or Publisher()
    if (spec := parse_spec(spec)).kind == "sweep" or spec.folds:
        raise InvalidInput(
            "invalid_spec", "Sweeps and folds are several jobs. Post it to a service."
        )
    read = read_for_training(spec, context, memory)
    plan, fitted, tried = fit_best(*read, context, earlier_model, teacher, publisher)
    verified = verify(plan, fitted, device, context)
    publisher.publish(trained := package(plan, fitted, verified, context))
    deadline = deadline_after_publishing(plan.spec.train.max_minutes, context)
    if context.exports and "export" not in publisher.crashed_stages:
        with warning_on_failure("export", context):
            until = deadline_to_export(deadline, fitted.review_seconds)
            trained, served = export(plan, trained, verified.model, context, until)
            verified = replace(verified, model=served)
        publisher.update(trained)
    announce_latency(tried, plan.spec, trained.release.latency_ms or 0, context)
    if "review" not in publisher.crashed_stages:
        with warning_on_failure("review", context):
            _review(plan, fitted, verified, deadline, context)
    forget_bests(context.output, trained.best.step, keep=1)
    Checkpoints(context.output).previous.unlink(missing_ok=True)
    warn_of_overrun(plan.spec.train.max_minutes, context)
    return trained


def fit_best(
    spec: JobSpec,
    task: AnyTask,
    manifest: Manifest[Any],
    context: RunContext,
    earlier_model: Path | None,
    teacher: Path | None,
    publisher: Publisher,
) -> tuple[Plan, Fitted, list[Candidate]]:
    """The spec's network, or the best of the task's candidates."""
    device = choose_device(context.device)
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    competition, first = _competition(spec, task, manifest, device, context, earlier_model, teacher)
    if competition and first:
        _begin(first, manifest, competition.is_fitted, publisher, context)
        plan, fitted = competition.run()
        tried = competition.candidates()
    else:
        plan = replace(_plan(spec, task, manifest, device, context, earlier_model), teacher=teacher)
        _begin(plan.spec, manifest, plan.is_fitted, publisher, context)
        fitted, only = fit_single(plan, device, context)
        tried = [only]
    return plan, fitted, tried


def plan_training(
    spec: JobSpec,
    device: torch.device,
    context: RunContext,
    memory: SplitMemory | None,
    earlier_model: Path | None,
) -> Plan:
    """Where candidates compete, it is the first one's plan."""
    spec, task, manifest = read_for_training(spec, context, memory)
    _, first = _competition(spec, task, manifest, device, context, earlier_model, None)
    return _plan(first or spec, task, manifest, device, context, earlier_model)


def _competition(
    spec: JobSpec,
    task: AnyTask,
    manifest: Manifest[Any],
    device: torch.device,
    context: RunContext,
    *given_models: Path | None,
) -> tuple[Competition | None, JobSpec | None]:
    if any(given_models) or not spec.leaves_network_open:
        return None, None
    competition = Competition(spec, task, manifest, device, context)
    return competition, competition.begin()


def _plan(
    spec: JobSpec,
    task: AnyTask,
    manifest: Manifest[Any],
    device: torch.device,
    context: RunContext,
    earlier_model: Path | None,
) -> Plan:
    def resolved(given: JobSpec) -> JobSpec:
        return resolve(
            inherit_settings(given, task, earlier_model), task, manifest, device, context
        )

    return plan_run(spec, resolved, manifest, earlier_model, context)


def _begin(
    spec: JobSpec, manifest: Manifest[Any], is_fitted: bool, publisher: Publisher, context: Reporter
) -> None:
    if publisher.has_published and not is_fitted:  # Training again would give another model.
        raise RunFailed("data_changed", "Its data or its last checkpoint has changed since.")
    announce_plan(spec, manifest, context)


def read_for_training(
    spec: JobSpec, context: RunContext, memory: SplitMemory | None = None
) -> tuple[JobSpec, AnyTask, Manifest[Any]]:
    source, earlier = open_source(spec.dataset, context), sides_so_far(context.output)
    spec, task, manifest = read_source(spec, source, context, memory, earlier)
    announce_findings(manifest, context)
    require_trainable(manifest)
    require_learnable(manifest, task)
    return spec, task, manifest


def _review(
    plan: Plan, fitted: Fitted, verified: VerifiedModel, deadline: float, context: RunContext
) -> None:
    context.report("reviewing")
    model, task = verified.model, task_named(verified.model.task)
    analyser = (
        fitted.analyser or task.prepare(plan.spec, plan.manifest, model.device, context).analyser
    )
    seconds = time_to_review(fitted.review_seconds, deadline, context)
    review(model, plan.manifest, verified.validation, analyser, context, True, seconds)
