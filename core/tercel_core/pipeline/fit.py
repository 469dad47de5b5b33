"""From a settled plan to a checked model: the part of a training run that needs the devices."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.engine.process_group import SINGLE_PROCESS, ProcessGroup
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.trainer import Trainer
from tercel_core.errors import NotFound, RunFailed
from tercel_core.hardware import reuse_freed_memory
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.predictor import Predictor, infer_all
from tercel_core.inference.scoring import score
from tercel_core.pipeline import verify
from tercel_core.pipeline.analyse import review, score_for_review
from tercel_core.pipeline.announce import announce_warnings
from tercel_core.pipeline.publish import release
from tercel_core.pipeline.resume import find_state, identity_of
from tercel_core.pipeline.validation import LEAST_REVIEW, SplitValidator, forget_bests
from tercel_core.pipeline.warm_start import take_weights
from tercel_core.spec.events import Scored
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import BadCase, Best, Check, Scores, Verification
from tercel_core.spec.serving import Release, Results
from tercel_core.tasks.base import AnyModel
from tercel_core.tasks.registry import task_named

TOLERATED_OVERRUN = 1.1
REVIEW_SECONDS_AFTER_STOP = 30
WORTH_A_RUNTIME_SECONDS = 10


@dataclass(frozen=True)
class Plan:
    spec: JobSpec
    manifest: Manifest[Any]
    # The bundle that the spec's `init_from` stands for.
    earlier_model: Path | None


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
    release: Release
    results: Results


def fit(
    plan: Plan, device: torch.device, context: RunContext, group: ProcessGroup = SINGLE_PROCESS
) -> Trained | None:
    """The lead checks the model alone, and only it has a result."""
    spec, manifest = plan.spec, plan.manifest
    reuse_freed_memory()
    identity = identity_of(spec, manifest)
    with group.main_first():  # The others then find the cache built and damaged states gone.
        state = find_state(identity, context)
        torch.manual_seed(spec.train.seed)
        setup = task_named(str(spec.task)).prepare(spec, manifest, device, context)
    if plan.earlier_model:
        take_weights(setup.model, spec, plan.earlier_model, context)
    initial = verify.parameters_of(setup.model.network)
    settings = LoopSettings.of(spec.train)
    validator = SplitValidator(setup, manifest, spec, context, group)
    trainer = Trainer(setup.workload, validator, settings, context, identity, group)
    leader = trainer.run(state)
    if not group.is_main:
        return None

    context.report("verifying", fraction=1.0, eta_seconds=None)
    bundle = context.output / leader.bundle
    try:
        model = load_bundle(bundle, str(device)).model
    except (RunFailed, NotFound) as error:
        model, val, scored = setup.model, leader.scores, None
        reloads = Check(name="best_reloads", passed=False, detail=error.detail)
    else:
        scored = score_for_review(model, manifest, manifest.of("val"), context, "verifying")
        val = scored.scorer.scores()
        reloads = verify.best_reloads(leader.scores, val, settings.monitor)
        context.emit(Scored(split="val", scores=val))
    checks = [
        verify.weights_moved(initial, model.network),
        reloads,
        verify.resume_loads(
            trainer, Trainer(setup.workload, validator, settings, context, identity)
        ),
        verify.meets_require(spec.require, val),
    ]
    verification = verify.conclude(checks, context)

    assert scored, "a model that does not load has failed its check"
    scorer = scored.scorer
    announce_warnings(scorer, context, is_validation=True)
    model.learn_references(manifest, infer_all, context)
    test = None
    if manifest.of("test"):
        tested = score(model, manifest, manifest.of("test"), context)
        context.emit(Scored(split="test", scores=(test := tested.scores())))
        announce_warnings(tested, context)
    final, record = release(model, bundle, spec, manifest, (val, test), plan.earlier_model, context)
    is_worth_loading = context.exports and validator.review_seconds() > WORTH_A_RUNTIME_SECONDS
    quick = _on_quickest_runtime(model, final) if is_worth_loading else model
    seconds = _time_to_review(settings.max_minutes, validator, context)
    review(quick, manifest, scored, setup.analyser, context, of_training=True, seconds=seconds)
    forget_bests(context.output, leader.best.step, keep=1)
    trainer.checkpoints.previous.unlink(missing_ok=True)
    _warn_of_overrun(settings.max_minutes, context)
    found = (leader.bad_cases, verification, record, scorer.results())
    return Trained(spec, manifest, final, leader.best, val, test, *found)


def _on_quickest_runtime(model: AnyModel, bundle: Path) -> AnyModel:
    return Predictor(bundle).running("exact") if model.device.type == "cpu" else model


def _time_to_review(
    max_minutes: float | None, validator: SplitValidator, context: RunContext
) -> float:
    if context.stop.is_set():
        return min(validator.review_seconds(), REVIEW_SECONDS_AFTER_STOP)
    if max_minutes is None:
        return math.inf
    return max(LEAST_REVIEW * validator.review_seconds(), 60 * max_minutes - context.elapsed())


def _warn_of_overrun(max_minutes: float | None, context: RunContext) -> None:
    if max_minutes and context.elapsed() > 60 * max_minutes * TOLERATED_OVERRUN:
        context.warn(
            "budget_exceeded",
            f"The run took {context.elapsed() / 60:.2f} minutes, as reading and scoring the data "
            f"left too little of the {max_minutes:g} allowed. Raise train.max_minutes.",
        )
