"""A training run: read, resolve, fit, verify, publish, export and analyse."""

from pathlib import Path
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.data.sources.opening import open_source
from tercel_core.data.split import SplitMemory, require_trainable
from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.engine.precision import choose_device
from tercel_core.errors import RunFailed
from tercel_core.hardware import cpu_count
from tercel_core.inference.predictor import Predictor
from tercel_core.pipeline.analyse import review
from tercel_core.pipeline.announce import announce_findings, announce_plan
from tercel_core.pipeline.budget import time_to_review, warn_of_overrun
from tercel_core.pipeline.distributed.launch import fit_on_ranks
from tercel_core.pipeline.export import export
from tercel_core.pipeline.fit import fit
from tercel_core.pipeline.learnable import require_learnable
from tercel_core.pipeline.optional import warning_on_failure
from tercel_core.pipeline.publish import Publisher, package
from tercel_core.pipeline.read import read_source
from tercel_core.pipeline.records import Fitted, Plan, Trained
from tercel_core.pipeline.resolve import resolve
from tercel_core.pipeline.resume import plan_run
from tercel_core.pipeline.seen import sides_so_far
from tercel_core.pipeline.validation import forget_bests
from tercel_core.pipeline.verify import VerifiedModel, verify
from tercel_core.pipeline.warm_start import inherit_settings
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.tasks.base import AnyTask
from tercel_core.tasks.registry import task_named

WORTH_A_RUNTIME_SECONDS = 10


def train(
    spec: JobSpec | dict[str, Any],
    context: RunContext,
    memory: SplitMemory | None = None,
    earlier_model: Path | None = None,
    publisher: Publisher | None = None,
) -> Trained:
    """Train, or go on from the checkpoint in the context's output folder.

    `earlier_model` is a bundle whose weights the run starts from.
    """
    device, publisher = choose_device(context.device), publisher or Publisher()
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    plan = plan_training(parse_spec(spec), device, context, memory, earlier_model)
    if publisher.has_published and not plan.is_fitted:  # Training again would give another model.
        raise RunFailed("data_changed", "Its data or its last checkpoint has changed since.")
    announce_plan(plan.spec, plan.manifest, context)
    fitted = (fit_on_ranks if plan.spec.train.devices > 1 else fit)(plan, device, context)
    assert fitted, "rank 0's result is what comes back"
    verified = verify(plan, fitted, device, context)
    publisher.publish(trained := package(plan, fitted, verified, context))
    if context.exports and "export" not in publisher.crashed_stages:
        with warning_on_failure("export", context):
            trained = export(plan, trained, verified.model, context)
        publisher.update(trained)
    if "review" not in publisher.crashed_stages:
        with warning_on_failure("review", context):
            _review(plan, fitted, verified, trained.bundle, context)
    forget_bests(context.output, trained.best.step, keep=1)
    Checkpoints(context.output).previous.unlink(missing_ok=True)
    warn_of_overrun(plan.spec.train.max_minutes, context)
    return trained


def plan_training(
    spec: JobSpec,
    device: torch.device,
    context: RunContext,
    memory: SplitMemory | None,
    earlier_model: Path | None,
) -> Plan:
    spec, task, manifest = read_for_training(spec, context, memory)

    def resolved(given: JobSpec) -> JobSpec:
        return resolve(
            inherit_settings(given, task, earlier_model), task, manifest, device, context
        )

    return plan_run(spec, resolved, manifest, earlier_model, context)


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
    plan: Plan, fitted: Fitted, verified: VerifiedModel, bundle: Path, context: RunContext
) -> None:
    context.report("reviewing")
    model, task = verified.model, task_named(verified.model.task)
    analyser = (
        fitted.analyser or task.prepare(plan.spec, plan.manifest, model.device, context).analyser
    )
    if fitted.review_seconds > WORTH_A_RUNTIME_SECONDS and model.device.type == "cpu":
        model = Predictor(bundle).running("exact")
    seconds = time_to_review(fitted.review_seconds, plan.spec.train.max_minutes, context)
    review(model, plan.manifest, verified.validation, analyser, context, True, seconds)
