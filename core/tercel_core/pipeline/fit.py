"""Trains the planned network. This is the only stage that runs on several devices."""

import torch

from tercel_core.context import Reporter, RunContext
from tercel_core.engine.checkpoints import CHECKPOINT_VERSION, State, load_state
from tercel_core.engine.process_group import SINGLE_PROCESS, ProcessGroup
from tercel_core.engine.ranking import Ranking
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.trainer import Trainer, without_stop
from tercel_core.hardware import reuse_freed_memory
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.scoring import score
from tercel_core.pipeline.records import Fitted, Plan
from tercel_core.pipeline.seen import seen_digests
from tercel_core.pipeline.validation import SplitValidator
from tercel_core.pipeline.verify import parameters_of, resume_loads
from tercel_core.pipeline.warm_start import take_weights
from tercel_core.tasks.registry import task_named


def fit(
    plan: Plan, device: torch.device, context: RunContext, group: ProcessGroup = SINGLE_PROCESS
) -> Fitted | None:
    """Only rank 0 has a result."""
    spec, manifest = plan.spec, plan.manifest
    reuse_freed_memory()
    with group.main_first():  # The other ranks then find the cache built.
        torch.manual_seed(spec.train.seed)
        setup = task_named(str(spec.task)).prepare(spec, manifest, device, context)
    if plan.earlier_model:
        take_weights(setup.model, spec, plan.earlier_model, context)
    initial = parameters_of(setup.model.network)
    validator = SplitValidator(setup, manifest, spec, context, group, seen_digests(plan))
    parts = (setup.workload, validator, LoopSettings.of(spec.train), context, plan.identity)
    trainer = Trainer(*parts, group)
    state = _state_to_resume(plan, device, context)
    best = trainer.run(without_stop(state) if state and not plan.stays_stopped else state)
    if not group.is_main:
        return None
    done = trainer.position.fraction if trainer.is_stopped else 1.0
    context.report("verifying", fraction=done, eta_seconds=None)
    resumes = resume_loads(trainer, Trainer(*parts))
    seconds = validator.review_seconds()
    return Fitted(best, initial, resumes, seconds, setup.analyser, trainer.is_stopped)


def _state_to_resume(plan: Plan, device: torch.device, context: Reporter) -> State | None:
    if plan.checkpoint is None:
        return None
    state = load_state(plan.checkpoint)
    ranking = Ranking.model_validate_json(state["ranking"])
    if state["version"] < CHECKPOINT_VERSION and (best := ranking.leader):
        # A metric may have been corrected since, and later validations are ranked against this.
        model = load_bundle(context.output / best.bundle, str(device)).model
        samples = plan.manifest.of("val")
        best.scores = score(model, plan.manifest, samples, context, "validating").scores()
        best.best.value = best.scores[ranking.monitor]
    return state | {"ranking": ranking.model_dump_json()}
