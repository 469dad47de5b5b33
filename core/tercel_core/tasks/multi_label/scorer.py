"""The tags' metrics and mistakes."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any, Self

import numpy as np
from scipy.special import expit

from tercel_core.analysis.ranking import Ranked
from tercel_core.data.labelled import label_words
from tercel_core.data.manifest import Sample
from tercel_core.spec.results import BadCase, BoxError, Scores
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.multi_label.head import Tags, flags_of
from tercel_core.tasks.multi_label.thresholds import TagSettings, threshold_for
from tercel_core.tasks.scorer import Outcome, Scorer
from tercel_core.tasks.whole_image.outcomes import class_scores, drawn_outcome


class TagScorer(Scorer[Tags, Any, np.ndarray]):
    measure, most_pictures = "a share of right tags", 1000

    def __init__(self, classes: list[str], settings: TagSettings) -> None:
        self._classes, self._settings = classes, settings
        self._samples: list[Sample[Tags]] = []
        self._logits: list[np.ndarray] = []

    def add(self, sample: Sample[Tags], given: Any, output: np.ndarray) -> None:
        self._samples.append(sample)
        self._logits.append(output)

    def absorb(self, other: Self) -> None:
        self._samples += other._samples
        self._logits += other._logits

    def calibrate(self) -> None:
        logits, flags, _ = self._tables()
        if np.isfinite(logits).all():
            self._settings.thresholds = list(map(threshold_for, logits.T, flags.T))

    def scores(self) -> Scores:
        logits, flags, shown = self._tables()
        if not np.isfinite(logits).all():  # The ranking of NaN outputs means nothing.
            return dict.fromkeys(("loss", "map", "macro_f1"))
        counts = ((flags & shown).sum(0).tolist(), flags.sum(0).tolist(), shown.sum(0).tolist())
        per_class = {
            name: {"ap": Ranked(logits[:, at], flags[:, at]).average_precision()}
            | class_scores(*(each[at] for each in counts))
            | {"threshold": self._settings.thresholds[at]}
            for at, name in enumerate(self._classes)
        }

        def mean(metric: str) -> float | None:
            known = [value for row in per_class.values() if (value := row[metric]) is not None]
            return fmean(known) if known else None

        return {
            "loss": float(_losses(logits, flags).mean()),
            "map": mean("ap"),
            "macro_f1": mean("f1"),
            "exact_match": float((flags == shown).all(1).mean()),
            "samples": len(flags),
            "errors": {
                "missed": int((flags > shown).sum()),
                "spurious": int((shown > flags).sum()),
            },
            "per_class": per_class,
        }

    def outcomes(self) -> Iterator[Outcome]:
        rows = zip(self._samples, *self._tables(), strict=True)
        found = [self._outcome(*row) for row in rows if np.isfinite(row[1]).all()]
        return iter(sorted(found, key=lambda o: (o.case.kind == "correct", -o.case.error)))

    def results(self) -> Results:
        samples = [
            SampleResult(
                sample=sample.name,
                digest=sample.digest,
                labelled=sample.target_digest,
                quality=_quality(flags, shown),
                tallies={
                    name: ClassTally(truths=flag, found=[(round(logit, 5), flag)])
                    for name, logit, flag in zip(
                        self._classes, logits.tolist(), flags.astype(int).tolist(), strict=True
                    )
                },
            )
            for sample, logits, flags, shown in zip(self._samples, *self._tables(), strict=True)
        ]
        return Results(
            metric="map",
            averaged_over="classes",
            curve="precision",
            notable_change=0.1,
            samples=samples,
        )

    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By sample and tag: the logit, and whether it is true and whether it is reported."""
        logits = np.stack(self._logits)
        return (
            logits,
            flags_of(self._samples, self._classes),
            expit(logits) >= self._settings.thresholds,
        )

    def _outcome(
        self, sample: Sample[Tags], logits: np.ndarray, flags: np.ndarray, shown: np.ndarray
    ) -> Outcome:
        losses, scores = _losses(logits, flags), expit(logits)
        wrong = [at for at in np.argsort(-losses, kind="stable") if flags[at] != shown[at]]
        errors = [
            BoxError(kind="missed", truth=self._classes[at], score=scores[at])
            if flags[at]
            else BoxError(kind="spurious", prediction=self._classes[at], score=scores[at])
            for at in wrong
        ]
        case = BadCase(
            sample=sample.name,
            kind=errors[0].kind if errors else "correct",
            truth=label_words(sample.target),
            prediction=label_words(
                tuple(sorted(self._classes[at] for at in np.flatnonzero(shown)))
            ),
            confidence=np.where(shown, scores, 1 - scores)[wrong[0] if wrong else losses.argmax()],
            error=losses[wrong].sum() if wrong else losses.max(),
            errors=errors,
        )
        return drawn_outcome(sample, case, _quality(flags, shown), self._settings)


def _losses(logits: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return np.asarray(np.logaddexp(0, np.where(flags, -logits, logits)))


def _quality(flags: np.ndarray, shown: np.ndarray) -> float:
    return 1 - int((flags != shown).sum()) / max(1, int((flags | shown).sum()))
