"""The review's share of a time budget, and the warning for a run that overran it."""

import math

from tercel_core.context import RunContext
from tercel_core.pipeline.analyse import LABELS_SHARE

# The review's time is taken from training, so a long budget gives it a smaller share.
BUDGET_SHARE, LONG_BUDGET_SHARE, LONG_BUDGET_SECONDS = 0.12, 0.03, 20.0
FIXED_SECONDS, SECONDS_PER_PICTURE = 2.0, 0.01
# If scoring runs late, the review still gets this share of its planned time.
LEAST_REVIEW = 0.5
REVIEW_SECONDS_AFTER_STOP = 30
TOLERATED_OVERRUN = 1.1


def review_seconds(needed: float, pictures: int, max_minutes: float | None) -> float:
    """`needed` is the time to check every label."""
    needed = FIXED_SECONDS + needed / LABELS_SHARE + pictures * SECONDS_PER_PICTURE
    budget = 60 * (max_minutes or math.inf)
    return min(needed, BUDGET_SHARE * budget, LONG_BUDGET_SECONDS + LONG_BUDGET_SHARE * budget)


def time_to_review(planned: float, max_minutes: float | None, context: RunContext) -> float:
    if context.stop.is_set():
        return min(planned, REVIEW_SECONDS_AFTER_STOP)
    return max(LEAST_REVIEW * planned, 60 * (max_minutes or math.inf) - context.elapsed())


def warn_of_overrun(max_minutes: float | None, context: RunContext) -> None:
    if max_minutes and context.elapsed() > 60 * max_minutes * TOLERATED_OVERRUN:
        context.warn(
            "budget_exceeded",
            f"The run took {context.elapsed() / 60:.2f} minutes, as reading and scoring the data "
            f"left too little of the {max_minutes:g} allowed. Raise train.max_minutes.",
        )
