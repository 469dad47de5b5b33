"""The metrics that a spec may name, and which way each is better."""

import math

HIGHER_IS_BETTER = {
    "loss": False,
    "accuracy": True,
    "top5": True,
    "macro_f1": True,
    "dice": True,
    "iou": True,
    "hd95": False,
    "map": True,
    "map50": True,
}


def merit(metric: str, value: float | None) -> float:
    """A value on a scale where more is always better, and a missing one is the worst."""
    if value is None or math.isnan(value):
        return -math.inf
    return value if HIGHER_IS_BETTER[metric] else -value
