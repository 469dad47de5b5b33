"""Fits the one network that a spec names, or that its task has."""

import torch

from tercel_core.context import RunContext
from tercel_core.pipeline.distributed.launch import fit_on_ranks
from tercel_core.pipeline.fit import fit, prepare
from tercel_core.pipeline.records import Fitted, Plan
from tercel_core.pipeline.search.listing import described, none_fits, time_candidate
from tercel_core.spec.events import Compared
from tercel_core.spec.results import Candidate, scalars

NAME = "the spec's network"


def fit_single(plan: Plan, device: torch.device, context: RunContext) -> tuple[Fitted, Candidate]:
    candidate = described(NAME, plan.spec)
    if plan.spec.max_latency_ms and not plan.checkpoint:
        time_candidate(candidate, plan, prepare(plan, device, context).model, context)
    context.emit(Compared(candidates=[candidate]))
    if candidate.is_too_slow:
        raise none_fits([candidate], plan.spec.max_latency_ms)
    fitted = (fit_on_ranks if plan.spec.train.ranks > 1 else fit)(plan, device, context)
    assert fitted, "rank 0's result is what comes back"
    found = {"val": scalars(fitted.best.scores), "seconds": context.elapsed(), "chosen": True}
    context.emit(Compared(candidates=[candidate := candidate.model_copy(update=found)]))
    return fitted, candidate
