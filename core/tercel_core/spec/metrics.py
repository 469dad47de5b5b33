"""The metrics that a spec may name, and which way each is better."""

import math

from tercel_core.spec.tasks import schemas

HIGHER_IS_BETTER = {"loss": False} | {
    metric: is_higher for task in schemas().values() for metric, is_higher in task.metrics.items()
}


def merit(metric: str, value: float | None) -> float:
    """A value on a scale where more is always better, and a missing one is the worst."""
    if value is None or math.isnan(value):
        return -math.inf
    return value if HIGHER_IS_BETTER[metric] else -value
