"""Trains the planned network. This is the only stage that runs on several devices."""

import torch

from tercel_core.context import Reporter, RunContext
from tercel_core.engine.checkpoints import State, load_state
from tercel_core.engine.process_group import SINGLE_PROCESS, ProcessGroup
from tercel_core.engine.ranking import Ranking
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.trainer import Trainer, without_stop
from tercel_core.hardware import reuse_freed_memory
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.scoring import score
from tercel_core.pipeline.records import Fitted, Plan
from tercel_core.pipeline.seen import seen_digests
from tercel_core.pipeline.shared_features import share_passes
from tercel_core.pipeline.unlabelled import read_unlabelled
from tercel_core.pipeline.validation import SplitValidator
from tercel_core.pipeline.verify import resume_loads, trained_parameters, weights_moved
from tercel_core.pipeline.warm_start import take_weights
from tercel_core.tasks.base import Setup
from tercel_core.tasks.registry import task_named


def prepare(plan: Plan, device: torch.device, context: RunContext) -> Setup:
    spec, manifest, task = plan.spec, plan.manifest, task_named(str(plan.spec.task))
    reuse_freed_memory()
    torch.manual_seed(spec.train.seed)
    if plan.teacher is None:
        setup = task.prepare(spec, manifest, device, context)
    else:
        teacher = load_bundle(plan.teacher, str(device)).model
        images = read_unlabelled(spec.unlabelled, manifest, context) if spec.unlabelled else []
        setup = task.prepare_student(spec, manifest, device, context, teacher, images)
    if plan.earlier_model:
        take_weights(setup.model, spec, plan.earlier_model, context)
    return setup


def fit(
    plan: Plan,
    device: torch.device,
    context: RunContext,
    group: ProcessGroup = SINGLE_PROCESS,
    setup: Setup | None = None,
) -> Fitted | None:
    """Only rank 0 has a result."""
    spec, manifest, standing = plan.spec, plan.manifest, plan.standing
    with group.main_first():  # The other ranks then find the cache built.
        setup = setup or prepare(plan, device, context)
    initial = trained_parameters(setup.model.network)
    validator = SplitValidator(setup, manifest, spec, context, group, seen_digests(plan))
    validator.first_step = standing.first_step
    parts = (setup.workload, validator, LoopSettings.of(spec.train), context, plan.identity)
    trainer = Trainer(*parts, group, standing)
    # Only node 0 has the checkpoint.
    state = group.broadcast(_state_to_resume(plan, device, context) if group.is_main else None)
    if group.size > 1 and not (state and state["ended"]):
        share_passes(setup.workload.feature_passes(), group, context)
    best = trainer.run(state)
    if not group.is_main:
        return None
    low, high = standing.fractions
    done = low + (high - low) * trainer.position.fraction if trainer.is_stopped else high
    context.report("verifying", fraction=done, eta_seconds=None)
    return Fitted(
        best,
        weights_moved(initial, context.output / best.bundle),
        resume_loads(trainer, Trainer(*parts)),
        validator.review_seconds(),
        setup.analyser,
        trainer.is_stopped,
        trainer.leads_job,
        trainer.job_step,
        trainer.job_epoch,
        validator.closing_seconds(),
    )


def _state_to_resume(plan: Plan, device: torch.device, context: Reporter) -> State | None:
    if plan.checkpoint is None:
        return None
    state = load_state(plan.checkpoint)
    ranking = Ranking.model_validate_json(state["ranking"])
    if state["version"] == 1 and (best := ranking.leader):
        # A metric may have been corrected since, and later validations are ranked against this.
        model = load_bundle(context.output / best.bundle, str(device)).model
        samples = plan.manifest.of("val")
        best.scores = score(model, plan.manifest, samples, context, "validating").scores()
        best.best.value = best.scores[ranking.monitor]
    state |= {"ranking": ranking.model_dump_json()}
    return state if plan.stays_stopped else without_stop(state)
