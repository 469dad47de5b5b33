"""How well scores rank the positive samples first. Equal scores count alike, in any order."""

import numpy as np


class Ranked:
    """`weights` say how often each sample counts. An undefined measure is None."""

    def __init__(self, scores: np.ndarray, are_positive: np.ndarray) -> None:
        self._ranks = np.unique(np.negative(scores), return_inverse=True)[1]
        self._are_positive = np.asarray(are_positive, bool)

    def average_precision(self, weights: np.ndarray | int = 1) -> float | None:
        hits, others = self._counts(weights)
        precisions = hits.cumsum() / (hits + others).cumsum().clip(min=1)
        return float(hits @ precisions / hits.sum()) if hits.any() else None

    def auroc(self, weights: np.ndarray | int = 1) -> float | None:
        hits, others = self._counts(weights)
        pairs = hits.sum() * others.sum()
        return float(others @ (hits.cumsum() - hits / 2) / pairs) if pairs else None

    def _counts(self, weights: np.ndarray | int) -> list[np.ndarray]:
        sides = self._are_positive, ~self._are_positive
        return [np.bincount(self._ranks, side * weights) for side in sides]
