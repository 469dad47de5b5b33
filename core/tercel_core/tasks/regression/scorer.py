"""Regression's metrics and its largest errors."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import stats

from tercel_core.data.labelled import label_words
from tercel_core.data.manifest import Sample
from tercel_core.spec.results import BadCase, Notice, Scores
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.regression.settings import ValueSettings
from tercel_core.tasks.scorer import Outcome, Scorer
from tercel_core.tasks.whole_image.outcomes import drawn_outcome

# An error counts as a mistake from this share of the training targets' deviation.
MISTAKE = 0.5
# Near a level is not on it, so that values keep their order and a change of runtime moves few.
ROUNDINGS = (0.0, 0.9)


class ValueScorer(Scorer[float, Any, float]):
    measure, most_pictures = "a closeness", 1000

    def __init__(self, name: str, settings: ValueSettings) -> None:
        self._name, self._settings = name, settings
        self._results: list[tuple[Sample[float], float]] = []

    def add(self, sample: Sample[float], given: Any, output: float) -> None:
        self._results.append((sample, output))

    def absorb(self, other: Self) -> None:
        self._results += other._results

    def calibrate(self) -> None:
        """The least absolute error is at the median, which for grades is one of them."""
        errors = {each: np.abs(np.subtract(*self._values(each))).sum() for each in ROUNDINGS}
        self._settings.rounding = min(errors, key=errors.__getitem__)

    def scores(self) -> Scores:
        predicted, truth = self._values()
        if not np.isfinite(errors := predicted - truth).all():
            return dict.fromkeys(("mae", "spearman", "rmse"))
        both_vary = np.ptp(predicted) > 0 and np.ptp(truth) > 0
        are_wrong = np.abs(errors) >= MISTAKE * self._settings.spread
        return {
            "mae": float(np.abs(errors).mean()),
            "spearman": float(stats.spearmanr(predicted, truth).statistic) if both_vary else None,
            "rmse": float(np.square(errors).mean() ** 0.5),
            "bias": float(errors.mean()),
            "constant_mae": float(np.abs(truth - np.median(truth)).mean()),
            "samples": len(errors),
            "errors": {
                "too_high": int((errors[are_wrong] > 0).sum()),
                "too_low": int((errors[are_wrong] < 0).sum()),
            },
        }

    def outcomes(self) -> Iterator[Outcome]:
        predicted, truth = self._values()
        errors = predicted - truth
        for at in np.argsort(-np.abs(errors), kind="stable")[: np.isfinite(errors).sum()]:
            sample, error = self._results[at][0], abs(errors[at])
            is_right = error < MISTAKE * self._settings.spread
            case = BadCase(
                sample=sample.name,
                kind="correct" if is_right else "too_high" if errors[at] > 0 else "too_low",
                truth=label_words(sample.target),
                prediction=label_words(predicted[at]),
                confidence=1,
                error=error,
            )
            yield drawn_outcome(sample, case, self._closeness(error), self._settings)

    def results(self) -> Results:
        errors = np.abs(np.subtract(*self._values())).tolist()
        samples = [
            SampleResult(
                sample=sample.name,
                digest=sample.digest,
                labelled=sample.target_digest,
                quality=self._closeness(error),
                tallies={self._name: ClassTally(value=error)},
            )
            for (sample, _), error in zip(self._results, errors, strict=True)
        ]
        return Results(metric="mae", averaged_over="samples", notable_change=0.25, samples=samples)

    def warnings(self, is_validation: bool) -> list[Notice]:
        scores = self.scores()
        if not (is_validation and scores["mae"] and scores["mae"] >= scores["constant_mae"]):
            return []
        detail = (
            f"Its mean error is {scores['mae']:.4g}, and always answering the median gives "
            f"{scores['constant_mae']:.4g}. Check that {self._name} can be seen in the images."
        )
        return [Notice(code="no_better_than_constant", detail=detail)]

    def _values(self, rounding: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Predicted, and true."""
        outputs, truth = np.array([(output, s.target) for s, output in self._results]).T
        return self._settings.values(outputs, rounding), truth

    def _closeness(self, error: float) -> float:
        return max(0, 1 - error / (2 * self._settings.spread))
