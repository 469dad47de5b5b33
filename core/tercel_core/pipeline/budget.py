"""What closing a run costs, and how a time budget is shared out among its stages."""

import math
from dataclasses import dataclass
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest

# Closing aims at this share. Scoring and the fp32 export are done even if they take more.
CLOSING_SHARE, MOST_AFTER_PUBLISHING = 0.2, 0.18
# The review's time is taken from training, so a long budget gives it a smaller share.
LEAST_REVIEW_SHARE, REVIEW_SHARE, LONG_BUDGET_SHARE, LONG_BUDGET_SECONDS = 0.04, 0.12, 0.03, 20.0
# The share of a review's time that checking labels may take.
LABELS_SHARE = 0.75
REVIEW_SECONDS, SECONDS_PER_PICTURE, MOST_PICTURES = 2.0, 0.01, 300
# Scoring may run this much late, and the review then still gets this share of its planned time.
SCORING_MARGIN, LEAST_REVIEW = 0.15, 0.5
REVIEW_SECONDS_AFTER_STOP = 30
TOLERATED_OVERRUN = 1.1
MOST_CHECKED_SAMPLES = 1000


@dataclass(frozen=True)
class Cost:
    """Of a stage, as measured on two cores."""

    seconds: float
    per_million_weights: float
    predictions: float

    def of(self, seconds_per_sample: float, weights: int) -> float:
        fixed = self.seconds + self.per_million_weights * weights / 1e6
        return fixed + self.predictions * seconds_per_sample


# Writing the last best, the checkpoint and the bundle, reading them back, and timing the model.
SAVING = Cost(1.0, 0.08, 4)
# Tracing, checking ONNX Runtime, timing it, and writing the bundle again.
EXPORT = Cost(1.0, 0.11, 12)
SECOND_RUNTIME = Cost(0.5, 0.03, 6)
# Quantising and compiling, and then the share of PyTorch's time that an approximation takes.
APPROXIMATING, APPROXIMATE_SHARE = Cost(1.5, 0.05, 16), 0.65


def closing_seconds(
    seconds_per_sample: float,
    weights: int,
    manifest: Manifest[Any],
    max_minutes: float | None,
    exports: bool,
    reference_samples: int = 0,
    review_passes: float = 0.0,
) -> float:
    """All that follows the last validation in training. `seconds_per_sample` is from a file.

    The last two are what `Model.reference_samples` and `Analyser.passes` give.
    """
    sizes = (seconds_per_sample, weights, manifest, max_minutes, exports)
    return plan_closing(*sizes, reference_samples, review_passes).seconds


@dataclass(frozen=True)
class ClosingPlan:
    seconds: float
    review_seconds: float


def plan_closing(
    seconds_per_sample: float,
    weights: int,
    manifest: Manifest[Any],
    max_minutes: float | None,
    exports: bool,
    reference_samples: int,
    review_passes: float,
    seconds_on_cpu: float = 0.0,
) -> ClosingPlan:
    """Exported graphs are checked on the CPU, so a GPU's job also gives a sample's time there."""
    counts, budget = manifest.counts(), _seconds(max_minutes)
    size = (max(seconds_per_sample, seconds_on_cpu), weights)
    scoring = seconds_per_sample * (counts["val"] + counts["test"] + reference_samples)
    required = scoring + SAVING.of(*size) + exports * EXPORT.of(*size)
    room = CLOSING_SHARE * budget - required
    review = min(
        REVIEW_SECONDS
        + seconds_per_sample * review_passes / LABELS_SHARE
        + SECONDS_PER_PICTURE * min(counts["val"], MOST_PICTURES),
        REVIEW_SHARE * budget,
        LONG_BUDGET_SECONDS + LONG_BUDGET_SHARE * budget,
        max(LEAST_REVIEW_SHARE * budget, room),
    )
    optional = review
    for trial in (SECOND_RUNTIME.of(*size), fast_trial_seconds(*size, counts["val"])):
        if exports and optional + trial <= room:
            optional += trial
    rest = max(optional, SCORING_MARGIN * scoring + LEAST_REVIEW * review)
    return ClosingPlan(required + rest, review)


def fast_trial_seconds(seconds_per_sample: float, weights: int, validation: int) -> float:
    """Of a larger split a part is scored, and then by the exact model too."""
    share = APPROXIMATE_SHARE + (validation > MOST_CHECKED_SAMPLES)
    scoring = share * seconds_per_sample * min(validation, MOST_CHECKED_SAMPLES)
    return APPROXIMATING.of(seconds_per_sample, weights) + scoring


def deadline_after_publishing(max_minutes: float | None, context: RunContext) -> float:
    """When export and review must end, on the context's clock."""
    budget = _seconds(max_minutes)
    return min(budget, context.elapsed() + MOST_AFTER_PUBLISHING * budget)


def deadline_to_export(deadline: float, review_seconds: float) -> float:
    """The review gives way, or a trial that was planned for would be lost to a late second."""
    return deadline - LEAST_REVIEW * review_seconds


def time_to_review(planned: float, deadline: float, context: RunContext) -> float:
    if context.stop.is_set():
        return min(planned, REVIEW_SECONDS_AFTER_STOP)
    return max(LEAST_REVIEW * planned, deadline - context.elapsed())


def warn_of_overrun(max_minutes: float | None, context: RunContext) -> None:
    if max_minutes and context.elapsed() > 60 * max_minutes * TOLERATED_OVERRUN:
        context.warn(
            "budget_exceeded",
            f"The run took {context.elapsed() / 60:.2f} minutes, as reading and scoring the data "
            f"left too little of the {max_minutes:g} allowed. Raise train.max_minutes.",
        )


def _seconds(max_minutes: float | None) -> float:
    return 60 * (max_minutes or math.inf)
