"""Classification's metrics and mistakes."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from tercel_core.data.images import Range, read_picture
from tercel_core.data.manifest import Sample
from tercel_core.spec.results import MOST_BAD_CASES, BadCase, Scores
from tercel_core.tasks.base import Mistake, Scorer
from tercel_core.tasks.drawing import PICTURE_SIDE, fitted

# Charged for a class that the model does not have, whose true loss is infinite.
UNKNOWN_CLASS_LOSS = 20.0
LARGEST_CONFUSION_MATRIX = 1000


@dataclass(frozen=True)
class _Result:
    sample: Sample[str]
    prediction: str
    confidence: float
    loss: float
    in_top5: bool


class ClassScorer(Scorer[str, Any, np.ndarray]):
    def __init__(self, classes: list[str], intensity: Range | None) -> None:
        self._classes = classes
        self._index = {name: index for index, name in enumerate(classes)}
        self._intensity = intensity
        self._results: list[_Result] = []

    def add(self, sample: Sample[str], given: Any, output: np.ndarray) -> None:
        top = np.argsort(-output, kind="stable")[:5]
        truth = self._index.get(sample.target)
        loss = UNKNOWN_CLASS_LOSS if truth is None else -float(output[truth])
        confidence = float(np.exp(output[top[0]]))
        self._results.append(_Result(sample, self._classes[top[0]], confidence, loss, truth in top))

    def absorb(self, other: Self) -> None:
        self._results += other._results

    def scores(self) -> Scores:
        results = self._results
        loss = float(np.mean([result.loss for result in results]))
        if not np.isfinite(loss):  # The ranking of NaN outputs means nothing.
            return dict.fromkeys(("loss", "accuracy", "top5", "macro_f1"))
        pairs = Counter((result.sample.target, result.prediction) for result in results)
        truths = Counter(result.sample.target for result in results)
        predictions = Counter(result.prediction for result in results)
        names = list(dict.fromkeys([*self._classes, *truths]))
        per_class = {n: _class_scores(pairs[n, n], truths[n], predictions[n]) for n in names}
        f1_scores = [row["f1"] for row in per_class.values() if row["f1"] is not None]
        scores = {
            "loss": loss,
            "accuracy": sum(pairs[name, name] for name in names) / len(results),
            "top5": sum(result.in_top5 for result in results) / len(results),
            "macro_f1": float(np.mean(f1_scores)),
            "samples": len(results),
            "per_class": per_class,
        }
        if len(names) <= LARGEST_CONFUSION_MATRIX:
            matrix = [[pairs[truth, predicted] for predicted in names] for truth in names]
            scores["confusion"] = {"classes": names, "matrix": matrix}
        return scores

    def worst(self) -> list[Mistake]:
        wrong = [
            r for r in self._results if r.prediction != r.sample.target and np.isfinite(r.loss)
        ]
        wrong.sort(key=lambda result: -result.loss)
        return [
            Mistake(
                BadCase(
                    sample=result.sample.name,
                    truth=result.sample.target,
                    prediction=result.prediction,
                    confidence=result.confidence,
                    error=result.loss,
                ),
                partial(self._thumbnail, result.sample.path),
            )
            for result in wrong[:MOST_BAD_CASES]
        ]

    def _thumbnail(self, path: Path) -> Image.Image:
        return fitted(read_picture(path, self._intensity, at_least=PICTURE_SIDE).image)


def _class_scores(hits: int, support: int, predicted: int) -> dict[str, Any]:
    return {
        "precision": hits / predicted if predicted else None,
        "recall": hits / support if support else None,
        "f1": 2 * hits / (support + predicted) if support + predicted else None,
        "support": support,
    }
