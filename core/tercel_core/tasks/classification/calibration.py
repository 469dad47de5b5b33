"""Makes a score the chance of being right, and finds where a model should rather not answer."""

import math

import numpy as np
from scipy import optimize, special, stats

TEMPERATURES = (0.2, 10.0)
BINS = 15
CONFIDENCE = 0.95
ALWAYS_ABSTAIN = 2.0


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
    """So many answers without one mistake are the least that can bear the rate out."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-rate))


def abstention_threshold(
    probabilities: np.ndarray, is_right: np.ndarray, rate: float
) -> tuple[float, bool]:
    """The least score to answer at, and whether the error's upper bound keeps to the rate.

    Where no threshold is good for that, it is the least at which the counted error does.
    """
    order = np.argsort(-probabilities, kind="stable")
    ranked, errors = probabilities[order], (~is_right[order]).cumsum()
    answered = np.arange(1, len(order) + 1)
    can_cut = np.append(ranked[:-1] > ranked[1:], True)
    is_bounded = stats.binom.cdf(errors, answered, rate) <= 1 - CONFIDENCE
    for is_promised, fits in ((True, is_bounded), (False, errors <= rate * answered)):
        if (cuts := np.flatnonzero(fits & can_cut)).size:
            below = ranked[min(cuts[-1] + 1, len(ranked) - 1)]
            return float(ranked[cuts[-1]] + below) / 2 - 1e-6 * (
                below == ranked[cuts[-1]]
            ), is_promised
    return ALWAYS_ABSTAIN, False
