"""Describes a candidate, and holds it against the limit on latency."""

from tercel_core.context import Reporter, RunContext
from tercel_core.errors import InvalidInput
from tercel_core.inference.latency import served_latency_ms, typical_sample
from tercel_core.pipeline.records import Plan
from tercel_core.spec.events import Compared
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import Candidate
from tercel_core.tasks.model import AnyModel

# An exported graph is never this many times quicker than PyTorch.
MOST_GAIN_BY_EXPORT = 4
TIMING_NOISE = 1.2


def described(name: str, spec: JobSpec) -> Candidate:
    network = spec.network
    return Candidate(
        name=name,
        architecture=str(network.architecture),
        backbone=str(network.backbone),
        backbones=[network.backbone, *(network.settings or {}).get("more_backbones", [])],
        image_size=spec.train.image_size,
    )


def time_candidate(candidate: Candidate, plan: Plan, model: AnyModel, context: RunContext) -> None:
    """Serving is never slower than PyTorch, so a graph is exported only where it could matter."""
    limit, sample = plan.spec.max_latency_ms, typical_sample(plan.manifest)
    latency = served_latency_ms(model, sample, plan.manifest, exports=False)
    if limit and context.exports and limit < latency < MOST_GAIN_BY_EXPORT * limit:
        latency = served_latency_ms(model, sample, plan.manifest, exports=True)
    candidate.latency_ms, candidate.is_too_slow = latency, bool(limit and latency > limit)


def none_fits(tried: list[Candidate], limit: float | None) -> InvalidInput:
    quickest = min(tried, key=lambda candidate: candidate.latency_ms or 0)
    return InvalidInput(
        "latency_not_met",
        f"max_latency_ms: no candidate answers within {limit:g} ms. The quickest, "
        f"{quickest.backbone}, takes {quickest.latency_ms:g} ms on this worker. Raise the limit, "
        "or give a smaller network.backbone or train.image_size.",
    )


def announce_latency(
    tried: list[Candidate], spec: JobSpec, latency: float, context: Reporter
) -> None:
    """The chosen one is timed again in the runtime that serves it."""
    listed = [c.model_copy(update={"latency_ms": latency}) if c.chosen else c for c in tried]
    context.emit(Compared(candidates=listed))
    if (limit := spec.max_latency_ms) and latency > TIMING_NOISE * limit:
        context.warn(
            "latency_exceeded",
            f"The model fitted max_latency_ms when it was chosen, but took {latency:g} ms when it "
            f"was timed at the end, against {limit:g}. Check what else ran on the worker.",
        )
