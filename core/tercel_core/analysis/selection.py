"""Chooses the images whose labels would cover most of what is uncovered and in doubt."""

from collections.abc import Iterator

import numpy as np

# An image that the suggestions are sure of still counts this much.
LEAST_WEIGHT = 0.02
# Whitening evens out about one direction for every so many images, as few images show no more.
IMAGES_PER_DIRECTION = 4


class Normaliser:
    """Centres, partly whitens and scales vectors, so that fine differences count beside coarse."""

    def __init__(self, examples: np.ndarray) -> None:
        count, width = examples.shape
        self._mean = examples.sum(0) / max(1, count)
        centred = examples - self._mean
        variances, directions = np.linalg.eigh(centred.T @ centred)
        floor = variances.sum() / np.clip(count / IMAGES_PER_DIRECTION, 1, width) + 1e-9
        self._whitening = (directions / np.sqrt(variances.clip(0) + floor)).astype(np.float32)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        whitened = (vectors - self._mean) @ self._whitening
        return np.asarray(whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-9))


def select(
    candidates: np.ndarray, labelled: np.ndarray, doubts: np.ndarray | None
) -> Iterator[tuple[int, int]]:
    """Each candidate's position in turn, with how many it is now the nearest choice of.

    It is greedy facility location on unit vectors, weighted by doubt. An unknown doubt is NaN.
    """
    weights = np.ones(len(candidates), np.float32)
    if doubts is not None and len(doubts):
        weights *= np.nan_to_num(doubts, nan=np.nanmean(doubts)) + LEAST_WEIGHT
    likeness, covered = candidates @ candidates.T, (candidates @ labelled.T).max(1, initial=0)

    def gains_from(rows: np.ndarray) -> np.ndarray:
        return np.asarray(weights[rows] @ (likeness[rows] - covered[rows, None]).clip(0))

    gains = gains_from(np.arange(len(candidates))).astype(float)
    for _ in candidates:
        nearer = np.flatnonzero(likeness[chosen := int(gains.argmax())] > covered)
        gains -= gains_from(nearer)
        covered[nearer] = likeness[chosen, nearer]
        gains += gains_from(nearer)
        gains[chosen] = -np.inf
        yield chosen, len(nearer)
