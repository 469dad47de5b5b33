"""Classification's metrics and mistakes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from tercel_core.data.manifest import Sample
from tercel_core.spec.results import BadCase, Finding, Notice, Scores
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.classification import calibration, familiarity
from tercel_core.tasks.classification.network import ClassifierSettings
from tercel_core.tasks.classification.records import ClassOutput
from tercel_core.tasks.scorer import Outcome, Scorer
from tercel_core.tasks.whole_image.outcomes import class_scores, drawn_outcome

# Charged for a class that the model does not have, whose true loss is infinite.
UNKNOWN_CLASS_LOSS = 20.0
LARGEST_CONFUSION_MATRIX = 1000
LEADING = 100
# A few flags among few images are chance, so the share must be significantly above this.
MOST_UNFAMILIAR, SIGNIFICANCE = 0.1, 0.005


@dataclass(frozen=True)
class _Result:
    sample: Sample[str]
    prediction: str
    # The highest log-probabilities, which are all that calibration needs.
    leading: np.ndarray
    is_unfamiliar: bool | None
    loss: float
    in_top5: bool


class ClassScorer(Scorer[str, Any, ClassOutput]):
    measure, most_pictures = "an accuracy", 1000

    def __init__(self, classes: list[str], settings: ClassifierSettings) -> None:
        self._classes, self._settings = classes, settings
        self._index = {name: index for index, name in enumerate(classes)}
        self._results: list[_Result] = []

    def add(self, sample: Sample[str], given: Any, output: ClassOutput) -> None:
        values = output.log_probabilities
        top = np.argsort(-values, kind="stable")[:LEADING]
        truth = self._index.get(sample.target)
        loss = UNKNOWN_CLASS_LOSS if truth is None else -float(values[truth])
        leading, prediction = values[top].astype(float), self._classes[top[0]]
        self._results.append(
            _Result(sample, prediction, leading, output.is_unfamiliar, loss, truth in top[:5])
        )

    def absorb(self, other: Self) -> None:
        self._results += other._results

    def calibrate(self) -> None:
        settings, leading, is_right = self._settings, self._leading(), self._is_right()
        if not np.isfinite(leading).all():
            return
        settings.temperature = calibration.fit_temperature(leading, is_right)
        if settings.max_error_rate:
            settings.abstain_below, settings.is_rate_promised = calibration.abstention_threshold(
                self._probabilities(), is_right, settings.max_error_rate
            )

    def scores(self) -> Scores:
        results = self._results
        loss = float(np.mean([result.loss for result in results]))
        if not np.isfinite(loss):  # The ranking of NaN outputs means nothing.
            return dict.fromkeys(("loss", "accuracy", "top5", "macro_f1"))
        pairs = Counter((result.sample.target, result.prediction) for result in results)
        truths = Counter(result.sample.target for result in results)
        predictions = Counter(result.prediction for result in results)
        names = list(dict.fromkeys([*self._classes, *truths]))
        per_class = {n: class_scores(pairs[n, n], truths[n], predictions[n]) for n in names}
        f1_scores = [row["f1"] for row in per_class.values() if row["f1"] is not None]
        scores = {
            "loss": loss,
            "accuracy": sum(pairs[name, name] for name in names) / len(results),
            "top5": sum(result.in_top5 for result in results) / len(results),
            "macro_f1": float(np.mean(f1_scores)),
            **self._honesty(),
            "samples": len(results),
            "per_class": per_class,
        }
        if len(names) <= LARGEST_CONFUSION_MATRIX:
            matrix = [[pairs[truth, predicted] for predicted in names] for truth in names]
            scores["confusion"] = {"classes": names, "matrix": matrix}
        return scores

    def outcomes(self) -> Iterator[Outcome]:
        pairs = zip(self._results, self._probabilities(), strict=True)
        known = [(result, probability) for result, probability in pairs if np.isfinite(result.loss)]
        known.sort(key=lambda pair: (pair[0].prediction == pair[0].sample.target, -pair[0].loss))
        for result, probability in known:
            sample, is_right = result.sample, result.prediction == result.sample.target
            case = BadCase(
                sample=sample.name,
                kind="correct" if is_right else "wrong_class",
                truth=sample.target,
                prediction=result.prediction,
                confidence=probability,
                error=result.loss,
            )
            yield drawn_outcome(sample, case, float(is_right), self._settings)

    def results(self) -> Results:
        samples = [
            SampleResult(
                sample=result.sample.name,
                digest=result.sample.digest,
                labelled=result.sample.target,
                quality=is_right,
                tallies={result.sample.target: ClassTally(value=is_right)},
            )
            for result, is_right in zip(self._results, map(float, self._is_right()), strict=True)
        ]
        return Results(
            metric="accuracy", averaged_over="samples", notable_change=1, samples=samples
        )

    def warnings(self, is_validation: bool) -> list[Notice]:
        rate, count, found = self._settings.max_error_rate, len(self._results), []
        if is_validation and rate and not self._settings.is_rate_promised:
            needed = calibration.fewest_to_promise(rate)
            code, cause = "error_rate_not_promised", "even its surest answers are wrong too often"
            if count < needed:
                code, cause = "validation_too_small", f"that takes {needed} samples, not {count}"
            detail = (
                f"Validation cannot promise an error rate of {rate:g}: {cause}. The model abstains "
                "as far as the counted errors suggest. Add data, or raise max_error_rate."
            )
            found.append(Notice(code=code, detail=detail))
        if is_validation and count < (fewest := familiarity.FEWEST_TO_BE_RELIABLE):
            detail = (
                f"With {count} validation images, the `unfamiliar` flag of this model's answers is "
                f"not reliable. It needs {fewest} or more; add images."
            )
            found.append(Notice(code="unfamiliar_unreliable", detail=detail))
        strange = [result.sample.name for result in self._results if result.is_unfamiliar]
        if stats.binom.sf(len(strange) - 1, count, MOST_UNFAMILIAR) < SIGNIFICANCE:
            what, remedy = "Images are unlike the training data", "Train on some like them."
            found.append(Finding.about("unfamiliar_images", what, strange, remedy))
        return found

    def _honesty(self) -> Scores:
        settings, is_right, probabilities = self._settings, self._is_right(), self._probabilities()
        raw = calibration.top_probabilities(self._leading(), 1)
        scores: Scores = {
            "calibration_error": calibration.calibration_error(probabilities, is_right),
            "uncalibrated_error": calibration.calibration_error(raw, is_right),
        }
        if None not in (flags := [result.is_unfamiliar for result in self._results]):
            scores["unfamiliar"] = flags.count(True) / len(flags)
        if settings.max_error_rate:
            answered = is_right[probabilities >= settings.abstain_below]
            scores["coverage"] = len(answered) / len(is_right)
            scores["answered_error"] = 1 - float(answered.mean()) if len(answered) else None
            scores["is_rate_promised"] = settings.is_rate_promised
        return scores

    def _leading(self) -> np.ndarray:
        return np.stack([result.leading for result in self._results])

    def _is_right(self) -> np.ndarray:
        return np.array([result.prediction == result.sample.target for result in self._results])

    def _probabilities(self) -> np.ndarray:
        return calibration.top_probabilities(self._leading(), self._settings.temperature)
