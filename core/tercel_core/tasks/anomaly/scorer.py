"""Anomaly detection's threshold, its scores, and its misses and false alarms."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from tercel_core.analysis.ranking import Ranked
from tercel_core.data.manifest import Sample
from tercel_core.data.readers.classes.anomaly_folders import Part
from tercel_core.spec.results import BadCase, CaseKind, Notice, Scores
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.anomaly.drawing import draw_heat
from tercel_core.tasks.anomaly.heat import enlarged, fault_mask, score_of
from tercel_core.tasks.anomaly.network import AnomalySettings
from tercel_core.tasks.objects.records import Resized
from tercel_core.tasks.scorer import Outcome, Scorer

ANOMALOUS = "anomalous"
# Pixels are counted by their distance, in steps of a fifth of a percent, at this size at most.
EDGES, LONGEST_SIDE = np.geomspace(1e-3, 1e3, 7000), 512
SMALLEST_THRESHOLD = 1e-3


@dataclass(frozen=True)
class _Result:
    sample: Sample[Part]
    distances: np.ndarray
    score: float
    is_faulty: bool
    # Of a good validation image, with a fault painted on it.
    planted: float | None


class AnomalyScorer(Scorer[Part, Resized, np.ndarray]):
    measure, most_pictures = "an accuracy", 500

    def __init__(
        self,
        good: str,
        settings: AnomalySettings,
        planted_score: Callable[[Sample[Part], Resized], float],
    ) -> None:
        self._good, self._settings, self._planted_score = good, settings, planted_score
        self._results: list[_Result] = []
        # Of sound pixels, and of faulty ones.
        self._pixels = np.zeros((2, len(EDGES) + 1))

    def __getstate__(self) -> dict[str, Any]:
        """Without the model, which another process has already."""
        return vars(self) | {"_planted_score": None}

    def add(self, sample: Sample[Part], given: Resized, output: np.ndarray) -> None:
        is_faulty, mask = sample.target.kind != self._good, sample.target.mask
        is_planted = sample.split == "val" and not is_faulty
        planted = self._planted_score(sample, given) if is_planted else None
        self._results.append(_Result(sample, output, score_of(output), is_faulty, planted))
        if mask or not is_faulty:
            step = math.ceil(max(sample.shape) / LONGEST_SIDE)
            size = math.ceil(given.width / step), math.ceil(given.height / step)
            bins = EDGES.searchsorted(enlarged(output, size))
            inside = fault_mask(mask, size) if mask else np.zeros(bins.shape, bool)
            for counts, part in zip(self._pixels, (bins[~inside], bins[inside]), strict=True):
                counts += step**2 * np.bincount(part, minlength=len(counts))

    def absorb(self, other: Self) -> None:
        self._results += other._results
        self._pixels += other._pixels

    def calibrate(self) -> None:
        """A new good image is as likely to fall in any gap between the held-out ones' scores."""
        scores = sorted(result.score for result in self._results if not result.is_faulty)
        rank = math.ceil(round((len(scores) + 1) * (1 - self._settings.false_alarm_rate), 9))
        # Runtimes differ in their last digits, which must not flag the image that sets it.
        threshold = scores[min(rank, len(scores)) - 1] * (1 + 1e-4)
        self._settings.threshold = max(threshold, SMALLEST_THRESHOLD)

    def scores(self) -> Scores:
        results, bins = self._results, np.arange(len(EDGES) + 1)
        faulty, good = ([r for r in results if r.is_faulty is side] for side in (True, False))
        pixels = Ranked(np.tile(bins, 2), np.repeat([False, True], len(bins)))
        kinds = dict.fromkeys([self._good, *sorted({r.sample.target.kind for r in faulty})])
        kinds_of = [self._kind(result) for result in results]
        return {
            "auroc": _auroc([r.score for r in good], [r.score for r in faulty]),
            "pixel_auroc": pixels.auroc(self._pixels.ravel()),
            "planted_auroc": _auroc(
                [r.score for r in good if r.planted is not None],
                [r.planted for r in good if r.planted is not None],
            ),
            "false_alarm_rate": self._flagged(good),
            "recall": self._flagged(faulty),
            "threshold": self._settings.threshold,
            "samples": len(results),
            "errors": {kind: kinds_of.count(kind) for kind in ("missed", "false_alarm")},
            "per_class": {kind: self._class_scores(kind, good) for kind in kinds},
        }

    def outcomes(self) -> Iterator[Outcome]:
        threshold, found = self._settings.threshold, []
        for result in self._results:
            ratio = max(result.score, SMALLEST_THRESHOLD / 10) / threshold
            case = BadCase(
                sample=result.sample.name,
                kind=self._kind(result),
                truth=result.sample.target.kind,
                prediction=ANOMALOUS if self._is_flagged(result) else self._good,
                confidence=1 - min(ratio, 1 / ratio),
                error=1 / ratio if result.is_faulty else ratio,
            )
            draw = partial(draw_heat, result.sample, result.distances, self._settings)
            found.append(Outcome(result.sample, case, float(case.kind == "correct"), draw))
        return iter(sorted(found, key=lambda outcome: (outcome.quality, -outcome.case.error)))

    def results(self) -> Results:
        """Without a real fault, two models are compared on the planted ones."""
        has_faults = any(result.is_faulty for result in self._results)
        samples = []
        for result in self._results:
            found = [(result.score, int(result.is_faulty))]
            found += [] if has_faults or result.planted is None else [(result.planted, 1)]
            samples.append(
                SampleResult(
                    sample=result.sample.name,
                    digest=result.sample.digest,
                    labelled=result.sample.target.kind,
                    quality=self._kind(result) == "correct",
                    tallies={ANOMALOUS: ClassTally(found=found)},
                )
            )
        return Results(
            metric="auroc" if has_faults else "planted_auroc",
            averaged_over="classes",
            curve="roc",
            notable_change=1,
            samples=samples,
        )

    def warnings(self, is_validation: bool) -> list[Notice]:
        rate, count = self._settings.false_alarm_rate, sum(not r.is_faulty for r in self._results)
        if not is_validation or count >= (needed := math.ceil(round(1 / rate, 9)) - 1):
            return []
        detail = (
            f"A false-alarm rate of {rate:g} takes {needed} good validation images, and there are "
            f"{count}, so expect {1 / (count + 1):.2g}. Add images, or raise false_alarm_rate."
        )
        return [Notice(code="validation_too_small", detail=detail)]

    def _kind(self, result: _Result) -> CaseKind:
        if result.is_faulty == self._is_flagged(result):
            return "correct"
        return "missed" if result.is_faulty else "false_alarm"

    def _flagged(self, results: list[_Result]) -> float | None:
        return sum(map(self._is_flagged, results)) / len(results) if results else None

    def _is_flagged(self, result: _Result) -> bool:
        return result.score > self._settings.threshold

    def _class_scores(self, kind: str, good: list[_Result]) -> dict[str, Any]:
        own = [result for result in self._results if result.sample.target.kind == kind]
        auroc = _auroc([r.score for r in good], [r.score for r in own if r.is_faulty])
        return {"auroc": auroc, "flagged": self._flagged(own), "support": len(own)}


def _auroc(good: list[float], faulty: list[float]) -> float | None:
    if not (good and faulty):
        return None
    return Ranked(np.array(good + faulty), np.arange(len(good + faulty)) >= len(good)).auroc()
