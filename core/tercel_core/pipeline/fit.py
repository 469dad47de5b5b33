"""Trains the planned network. This is the only stage that runs on several devices."""

import torch

from tercel_core.context import RunContext
from tercel_core.engine.checkpoints import load_state
from tercel_core.engine.process_group import SINGLE_PROCESS, ProcessGroup
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.trainer import Trainer
from tercel_core.hardware import reuse_freed_memory
from tercel_core.pipeline.records import Fitted, Plan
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
    validator = SplitValidator(setup, manifest, spec, context, group)
    parts = (setup.workload, validator, LoopSettings.of(spec.train), context, plan.identity)
    trainer = Trainer(*parts, group)
    best = trainer.run(load_state(plan.checkpoint) if plan.checkpoint else None)
    if not group.is_main:
        return None
    context.report("verifying", fraction=1.0, eta_seconds=None)
    resumes = resume_loads(trainer, Trainer(*parts))
    return Fitted(best, initial, resumes, validator.review_seconds(), setup.analyser)
