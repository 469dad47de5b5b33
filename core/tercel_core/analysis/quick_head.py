"""A head on the queue's vectors that is fitted in a moment, for suggestions and their doubt."""

from abc import ABC, abstractmethod

import numpy as np

from tercel_core.analysis.answers import Answer
from tercel_core.spec.samples import IndexedSample

TOP = 5
# Unit vectors' scores are scaled so that a class's own mean leads by about 1. This makes odds.
SHARPNESS = 8.0
RIDGE = 0.3


class QuickHead(ABC):
    @abstractmethod
    def outputs(self, vectors: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def doubts(self, outputs: np.ndarray) -> np.ndarray | None:
        """From 0 to 1, for a kind of label that has them."""

    @abstractmethod
    def answer(self, output: np.ndarray) -> Answer:
        """With the fields that /predict gives for this kind of label."""


class ClassHead(QuickHead):
    """A linear discriminant with shrinkage. It knows only the classes that have a label."""

    def __init__(self, vectors: np.ndarray, labels: list[str]) -> None:
        names, numbers = np.unique(labels, return_inverse=True)
        self._names, means = names.tolist(), np.zeros((len(names), vectors.shape[1]), np.float32)
        np.add.at(means, numbers, vectors)
        means /= np.bincount(numbers)[:, None]
        residuals = vectors - means[numbers]
        covariance = residuals.T @ residuals / len(vectors)
        covariance += np.eye(len(covariance)) * (np.trace(covariance) + 0.02) / len(covariance)
        means -= (centre := means.mean(0))
        directions = np.linalg.solve(covariance, means.T).T
        leads = (directions * means).sum(1) / 2
        unit = max(leads.mean(), 1e-9) / SHARPNESS
        self._weights, self._biases = directions.T / unit, -(leads + directions @ centre) / unit

    def outputs(self, vectors: np.ndarray) -> np.ndarray:
        logits = vectors @ self._weights + self._biases
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return np.asarray(odds / odds.sum(1, keepdims=True))

    def doubts(self, outputs: np.ndarray) -> np.ndarray:
        second, first = np.partition(outputs, -2, 1)[:, -2:].T
        return np.asarray(1 - first + second)

    def answer(self, output: np.ndarray) -> Answer:
        likeliest = np.argsort(-output, kind="stable")[:TOP]
        top = [{"label": self._names[n], "score": round(float(output[n]), 4)} for n in likeliest]
        return top[0] | {"top": top}


class RidgeHead(QuickHead):
    def __init__(self, vectors: np.ndarray, targets: np.ndarray) -> None:
        centred = vectors - (centre := vectors.mean(0))
        gram = centred.T @ centred + RIDGE * np.eye(vectors.shape[1])
        self._weights = np.linalg.solve(gram, centred.T @ (targets - targets.mean(0)))
        self._biases = targets.mean(0) - centre @ self._weights

    def outputs(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(vectors @ self._weights + self._biases)


class TagHead(RidgeHead):
    def __init__(self, vectors: np.ndarray, tags: list[list[str]], classes: list[str]) -> None:
        super().__init__(
            vectors, np.array([[name in own for name in classes] for own in tags], float)
        )
        self._classes = classes

    def doubts(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray((1 - 2 * abs(outputs.clip(0, 1) - 0.5)).max(1))

    def answer(self, output: np.ndarray) -> Answer:
        scores = dict(zip(self._classes, output.clip(0, 1).round(4).tolist(), strict=True))
        found = sorted((name for name in scores if scores[name] >= 0.5), key=lambda n: -scores[n])
        return {"labels": [{"label": n, "score": scores[n]} for n in found], "scores": scores}


class NumberHead(RidgeHead):
    def doubts(self, outputs: np.ndarray) -> None:
        return None

    def answer(self, output: np.ndarray) -> Answer:
        return {"value": float(f"{output[0]:.4g}")}


def fit_head(
    vectors: np.ndarray, samples: list[IndexedSample], classes: list[str]
) -> QuickHead | None:
    """None while the labels are all alike, and for labels that are parts of an image."""
    if len({sample.label for sample in samples}) > 1:
        return ClassHead(vectors, [str(sample.label) for sample in samples])
    if len({tuple(sample.labels or ()) for sample in samples}) > 1:
        return TagHead(vectors, [sample.labels or [] for sample in samples], classes)
    if len({sample.value for sample in samples}) > 1:
        return NumberHead(vectors, np.array([[sample.value] for sample in samples], float))
    return None
