"""Calibrates scores as probabilities, and finds where a model should abstain."""

import math
from functools import cache

import numpy as np
from scipy import optimize, special, stats

TEMPERATURES = (0.2, 10.0)
BINS = 15
CONFIDENCE = 0.95
ALWAYS_ABSTAIN = 2.0
ERRORS_AT_STARTS = [0, 1, 3, 9, 27, 81, 243]


def top_probabilities(leading: np.ndarray, temperature: float) -> np.ndarray:
    """`leading` has each sample's highest log-probabilities, the highest first."""
    return np.asarray(special.softmax(leading / temperature, 1)[:, 0])


def fit_temperature(leading: np.ndarray, is_right: np.ndarray) -> float:
    """One of the less sure samples counts twice more, as right and as wrong.

    So a small set with no mistake does not make every score 1, and a large one is hardly moved.
    """
    unsure = np.argsort(leading[:, 0] - leading[:, 1])[len(leading) // 20]
    leading, targets = np.vstack([leading, leading[[unsure] * 2]]), np.append(is_right, [1.0, 0.0])

    def log_loss(logarithm: float) -> float:
        scaled = leading / math.exp(logarithm)
        others = special.logsumexp(scaled[:, 1:], 1)
        total = np.logaddexp(scaled[:, 0], others)
        return float((total - targets * scaled[:, 0] - (1 - targets) * others).mean())

    return math.exp(optimize.minimize_scalar(log_loss, bounds=np.log(TEMPERATURES)).x)


def calibration_error(probabilities: np.ndarray, is_right: np.ndarray) -> float:
    """The expected calibration error: how far accuracy is from the score, over bins of scores."""
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, is_right - probabilities)).sum() / len(probabilities))


def fewest_to_promise(rate: float) -> int:
    """The fewest answers, none of them wrong, that show the rate to hold."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-rate))


def abstention_threshold(
    probabilities: np.ndarray, is_right: np.ndarray, rate: float
) -> tuple[float, bool]:
    """The least score to answer at, and whether its error is shown to keep to the rate.

    Where that cannot be shown for any, it is the least at which the counted error keeps to it.
    """
    order = np.argsort(-probabilities, kind="stable")
    ranked, errors = probabilities[order], (~is_right[order]).cumsum()
    # How many of the surest samples a threshold can answer; equal scores go together.
    counts = np.flatnonzero(np.append(ranked[:-1] > ranked[1:], True)) + 1
    promised = _promised_counts(counts, errors[counts - 1], rate)
    fitting = promised or counts[errors[counts - 1] <= rate * counts].tolist()
    if not fitting:
        return ALWAYS_ABSTAIN, False
    last = max(fitting) - 1
    following = ranked[last + 1] if last + 1 < len(ranked) else ranked[last] - 2e-6
    return float(ranked[last] + following) / 2, bool(promised)


def _promised_counts(counts: np.ndarray, errors: np.ndarray, rate: float) -> list[int]:
    """Fixed-sequence tests from a few starts (Learn then Test, Angelopoulos et al. 2021).

    Taking any count that passes its own test would give luck hundreds of tries. A sequence ends at
    its first failure instead, and the sequences share the allowed probability of a wrong promise.
    """
    starts, promised = _starts(int(counts[-1]), rate), []
    p_values = stats.binom.cdf(errors, counts, rate)
    for start in starts:
        passes = p_values[counts >= start] <= (1 - CONFIDENCE) / len(starts)
        promised += counts[counts >= start][np.logical_and.accumulate(passes)].tolist()
    return promised


@cache
def _starts(samples: int, rate: float) -> list[int]:
    """The fewest samples among which 0, 1, 3, 9… errors pass, as many as fit. No label is read."""
    counts = np.arange(1, samples + 1)
    for sequences in range(len(ERRORS_AT_STARTS), 0, -1):
        level = (1 - CONFIDENCE) / sequences
        passes = stats.binom.cdf(np.c_[ERRORS_AT_STARTS[:sequences]], counts, rate) <= level
        if passes[:, -1].all():
            return list(counts[passes.argmax(1)])
    return []
