"""From a settled plan to a checked model: the part of a training run that needs the devices."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.team import ALONE, Team
from tercel_core.engine.trainer import Trainer
from tercel_core.errors import NotFound, RunFailed
from tercel_core.hardware import reuse_freed_memory
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.predictor import Predictor, infer_all
from tercel_core.inference.scoring import score
from tercel_core.runs import closing
from tercel_core.runs.announce import announce_warnings
from tercel_core.runs.judge import LEAST_REVIEW, ValidationJudge, forget_bests
from tercel_core.runs.release import release
from tercel_core.runs.resume import find_state, identity_of
from tercel_core.runs.review import examine, review
from tercel_core.runs.warm_start import take_weights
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
    plan: Plan, device: torch.device, context: RunContext, team: Team = ALONE
) -> Trained | None:
    """The lead checks the model alone, and only it has a result."""
    spec, manifest = plan.spec, plan.manifest
    reuse_freed_memory()
    identity = identity_of(spec, manifest)
    with team.lead_first():  # The others then find the cache built and damaged states gone.
        state = find_state(identity, context)
        torch.manual_seed(spec.train.seed)
        setup = task_named(str(spec.task)).prepare(spec, manifest, device, context)
    if plan.earlier_model:
        take_weights(setup.model, spec, plan.earlier_model, context)
    initial = closing.parameters_of(setup.model.network)
    settings = LoopSettings.of(spec.train)
    judge = ValidationJudge(setup, manifest, spec, context, team)
    trainer = Trainer(setup.workload, judge, settings, context, identity, team)
    leader = trainer.run(state)
    if not team.is_lead:
        return None

    context.report("verifying", fraction=1.0, eta_seconds=None)
    bundle = context.output / leader.bundle
    try:
        model = load_bundle(bundle, str(device)).model
    except (RunFailed, NotFound) as error:
        model, val, examined = setup.model, leader.scores, None
        reloads = Check(name="best_reloads", passed=False, detail=error.detail)
    else:
        examined = examine(model, manifest, manifest.of("val"), context, "verifying")
        val = examined.scorer.scores()
        reloads = closing.best_reloads(leader.scores, val, settings.monitor)
        context.emit(Scored(split="val", scores=val))
    checks = [
        closing.weights_moved(initial, model.network),
        reloads,
        closing.resume_loads(trainer, Trainer(setup.workload, judge, settings, context, identity)),
        closing.meets_require(spec.require, val),
    ]
    verification = closing.conclude(checks, context)

    assert examined, "a model that does not load has failed its check"
    scorer = examined.scorer
    announce_warnings(scorer, context, is_validation=True)
    model.learn_references(manifest, infer_all, context)
    test = None
    if manifest.of("test"):
        tested = score(model, manifest, manifest.of("test"), context)
        context.emit(Scored(split="test", scores=(test := tested.scores())))
        announce_warnings(tested, context)
    final, record = release(model, bundle, spec, manifest, (val, test), plan.earlier_model, context)
    is_worth_loading = context.exports and judge.review_seconds() > WORTH_A_RUNTIME_SECONDS
    quick = _on_quickest_runtime(model, final) if is_worth_loading else model
    seconds = _time_to_review(settings.max_minutes, judge, context)
    review(quick, manifest, examined, setup.examiner, context, of_training=True, seconds=seconds)
    forget_bests(context.output, leader.best.step, keep=1)
    trainer.checkpoints.previous.unlink(missing_ok=True)
    _warn_of_overrun(settings.max_minutes, context)
    found = (leader.bad_cases, verification, record, scorer.results())
    return Trained(spec, manifest, final, leader.best, val, test, *found)


def _on_quickest_runtime(model: AnyModel, bundle: Path) -> AnyModel:
    return Predictor(bundle).running("exact") if model.device.type == "cpu" else model


def _time_to_review(
    max_minutes: float | None, judge: ValidationJudge, context: RunContext
) -> float:
    if context.stop.is_set():
        return min(judge.review_seconds(), REVIEW_SECONDS_AFTER_STOP)
    if max_minutes is None:
        return math.inf
    return max(LEAST_REVIEW * judge.review_seconds(), 60 * max_minutes - context.elapsed())


def _warn_of_overrun(max_minutes: float | None, context: RunContext) -> None:
    if max_minutes and context.elapsed() > 60 * max_minutes * TOLERATED_OVERRUN:
        context.warn(
            "budget_exceeded",
            f"The run took {context.elapsed() / 60:.2f} minutes, as reading and scoring the data "
            f"left too little of the {max_minutes:g} allowed. Raise train.max_minutes.",
        )
