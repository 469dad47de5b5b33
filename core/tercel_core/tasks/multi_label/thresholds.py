"""Chooses each tag's threshold."""

import numpy as np
from scipy.special import expit, logit

from tercel_core.tasks.whole_image.network import PooledSettings

USUAL_THRESHOLD, LOWEST_CALIBRATED = 0.5, 0.1
LOGITS = np.linspace(-7, 5, 241)
# In logits: how much a sample near a threshold counts on both sides of it.
SOFTNESS = 0.3
# A tag's own best threshold counts half when validation has so many examples of it.
EXAMPLES_TO_TRUST = 20


class TagSettings(PooledSettings):
    # For each tag, the least score that is reported. Validation chooses them.
    thresholds: list[float] = []  # noqa: RUF012


def threshold_for(logits: np.ndarray, flags: np.ndarray) -> float:
    """For the best F1. Few examples choose it badly, so it is drawn towards half of that F1.

    That is the best threshold for calibrated scores (Lipton et al. 2014), so a rare tag gets a
    low one.
    """
    shown = expit((logits - LOGITS[:, None]) / SOFTNESS)
    # As counted, and as the scores themselves expect it, which needs no example.
    counted, expected = (
        2 * shown @ truth / (shown.sum(1) + max(truth.sum(), 1)) for truth in (flags, expit(logits))
    )
    f1 = min(counted.max(), expected.max()) if flags.any() else expected.max()
    calibrated = logit(np.clip(f1 / 2, LOWEST_CALIBRATED, USUAL_THRESHOLD))
    trust = flags.sum() / (flags.sum() + EXAMPLES_TO_TRUST)
    return float(expit(trust * LOGITS[counted.argmax()] + (1 - trust) * calibrated))
