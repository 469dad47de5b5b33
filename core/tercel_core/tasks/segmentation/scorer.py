"""Segmentation's scores over a split, and its worst cases."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from statistics import fmean
from typing import Any, Self

import numpy as np

from tercel_core.data.manifest import Sample
from tercel_core.data.mask_coding import IGNORE
from tercel_core.data.nifti import DIRECTIONS
from tercel_core.spec.results import MOST_BAD_CASES, BadCase, Scores
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.base import Mistake, Scorer
from tercel_core.tasks.segmentation.drawing import Panels, displayable
from tercel_core.tasks.segmentation.metrics import Agreement, agreement
from tercel_core.tasks.segmentation.records import Prepared, Segmented
from tercel_core.tasks.segmentation.survey import Truth

METRICS = ("dice", "iou", "hd95")


def joint_classes(model: list[str], data: list[str]) -> list[str]:
    """The model's classes, then the data's other ones. The first is background, by any name."""
    return list(dict.fromkeys([*model, *data[1:]]))


class MaskScorer(Scorer[Truth, Prepared, Segmented]):
    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        self._agreements: dict[int, list[Agreement]] = defaultdict(list)
        self._losses: list[float] = []
        self._worst: list[Mistake] = []
        self._results: list[SampleResult] = []
        self._unit = "mm"

    def add(self, sample: Sample[Truth], given: Prepared, output: Segmented) -> None:
        assert given.truth is not None
        assert output.loss is not None
        truth = given.truth
        predicted = np.where(truth == IGNORE, np.uint8(IGNORE), output.mask)
        self._unit = self._unit if given.grid else "pixels"
        # A single slice is scored in its plane, or every pixel would lie on the surface.
        shape = truth.shape[len(truth) == 1 :]
        spacing = (given.grid.spacing if given.grid else (1.0, 1.0, 1.0))[-len(shape) :]
        dice = {}
        for index in range(1, len(self._classes)):
            sides = ((mask == index).reshape(shape) for mask in (truth, predicted))
            if found := agreement(next(sides), next(sides), spacing):
                self._agreements[index].append(found)
                dice[index] = found.dice
        self._losses.append(output.loss)
        error = 1 - fmean(dice.values()) if dice else 0
        self._results.append(
            SampleResult(
                sample=sample.name,
                digest=sample.digest,
                labelled=sample.target_digest,
                quality=1 - error,
                tallies={self._classes[i]: ClassTally(value=value) for i, value in dice.items()},
            )
        )
        if error > (self._worst[-1].case.error if len(self._worst) == MOST_BAD_CASES else 0):
            self._keep_worst([self._mistake(sample, given, output, predicted, dice)])

    def absorb(self, other: Self) -> None:
        for index, agreements in other._agreements.items():
            self._agreements[index] += agreements
        self._losses += other._losses
        self._results += other._results
        self._unit = self._unit if other._unit == "mm" else other._unit
        self._keep_worst(other._worst)

    def scores(self) -> Scores:
        if not np.isfinite(self._losses).all():  # Masks made of NaN logits mean nothing.
            return dict.fromkeys(("loss", *METRICS))
        per_class = {
            name: _class_scores(self._agreements[index])
            for index, name in enumerate(self._classes[1:], 1)
        }
        return {
            "loss": fmean(self._losses),
            **{metric: _mean(row[metric] for row in per_class.values()) for metric in METRICS},
            "hd95_unit": self._unit,
            "misses": sum(row["misses"] for row in per_class.values()),
            "samples": len(self._losses),
            "per_class": per_class,
        }

    def worst(self) -> list[Mistake]:
        return self._worst

    def results(self) -> Results:
        return Results(
            metric="dice", averaged_over="classes", notable_change=0.05, samples=self._results
        )

    def _keep_worst(self, more: list[Mistake]) -> None:
        self._worst = sorted(self._worst + more, key=lambda m: -m.case.error)[:MOST_BAD_CASES]

    def _mistake(
        self,
        sample: Sample[Truth],
        given: Prepared,
        output: Segmented,
        predicted: np.ndarray,
        dice: dict[int, float],
    ) -> Mistake:
        assert given.truth is not None
        assert output.confidence is not None
        truth, failed = given.truth, min(dice, key=dice.__getitem__)
        wrong = (truth == failed) != (predicted == failed)
        index = int(np.count_nonzero(wrong, (1, 2)).argmax())
        commonest = np.bincount(truth[wrong].astype(np.uint16) * 256 + predicted[wrong]).argmax()
        was, became = divmod(int(commonest), 256)
        number = given.grid.slice_number(index) if given.grid else index
        case = BadCase(
            sample=sample.name,
            truth=self._classes[was],
            prediction=self._classes[became],
            confidence=float(output.confidence[wrong].mean()) / 255,
            error=1 - fmean(dice.values()),
            failed_class=self._classes[failed],
            dice={self._classes[i]: value for i, value in dice.items()},
            slice=number if len(truth) > 1 else None,
        )
        title = sample.name
        if case.slice is not None:
            title += f", {f'{given.grid.plane} ' if given.grid else ''}slice {number}"
            title += "; Dice is of the whole volume"
        stored = given.voxels.stored
        panels = Panels.of(
            displayable(stored, int((index + 0.5) * stored.shape[1] / len(truth))),
            truth[index],
            predicted[index],
            given.grid.spacing[1:] if given.grid else (1.0, 1.0),
        )
        edges = DIRECTIONS[given.grid.plane][1:] if given.grid else ""
        return Mistake(case, partial(panels.draw, title, self._classes, dice, edges))


def _class_scores(cases: list[Agreement]) -> dict[str, Any]:
    return {
        **{metric: _mean(getattr(case, metric) for case in cases) for metric in METRICS},
        "cases": len(cases),
        "misses": sum(case.hd95 is None for case in cases),
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
