"""Segmentation's scores over a split, and its worst cases."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any, Self

import numpy as np

from tercel_core.data.manifest import Sample
from tercel_core.data.mask_coding import IGNORE
from tercel_core.spec.layers import Layers
from tercel_core.spec.results import MOST_BAD_CASES, Scores
from tercel_core.spec.review import LabelIssue
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.scorer import LAYERS_BYTES, Draw, MakeLayers, Outcome, Scorer, Suspect
from tercel_core.tasks.segmentation.cases import describe_case, drawing_of
from tercel_core.tasks.segmentation.metrics import Agreement, agreement
from tercel_core.tasks.segmentation.records import Prepared, Segmented
from tercel_core.tasks.segmentation.survey import Truth
from tercel_core.tasks.segmentation.viewing import mask_layers
from tercel_core.tasks.viewing import FOR_REVIEW

METRICS = ("dice", "iou", "hd95")
# A mask is suspect if the model disputes this share of it, and far more than it usually does.
LEAST_DISPUTE, DEVIATIONS = 0.4, 6.0


def joint_classes(model: list[str], data: list[str]) -> list[str]:
    """The model's classes, then the data's other ones. The first is background, by any name."""
    return list(dict.fromkeys([*model, *data[1:]]))


class MaskScorer(Scorer[Truth, Prepared, Segmented]):
    measure, most_pictures = "a Dice", 200

    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        self._agreements: dict[int, list[Agreement]] = defaultdict(list)
        self._losses: list[float] = []
        self._outcomes: list[Outcome] = []
        self._disputes: list[float] = []
        # A drawing holds pixels, so only the worst are kept: a heap by error and name.
        self._drawings: list[tuple[float, str, Draw]] = []
        self._most_drawings = MOST_BAD_CASES
        # Layers are encoded at once, as a volume is too large to hold. Only a review needs them.
        self._layers: list[tuple[float, str, Layers]] = []
        self._layer_bytes = 0
        self._least_error_layered = self._least_dispute_layered = math.inf
        self._results: list[SampleResult] = []
        self._unit = "mm"

    def expect_review(self) -> None:
        self._most_drawings, self._least_error_layered = self.most_pictures, -math.inf

    def expect_label_check(self) -> None:
        self._least_dispute_layered = LEAST_DISPUTE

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
        case, index = describe_case(sample.name, given, output, predicted, self._classes, dice)
        self._outcomes.append(Outcome(sample, case, 1 - error, None))
        self._disputes.append(dispute := _dispute(truth, predicted, output))
        if len(self._drawings) < self._most_drawings or error > self._drawings[0][0]:
            draw = drawing_of(case, given, predicted, self._classes, dice, index)
            self._keep((error, sample.name, draw))
        if error > self._least_error_layered or dispute >= self._least_dispute_layered:
            layers = mask_layers(given, predicted, self._classes, index, FOR_REVIEW)
            self._keep_layers(error, sample.name, layers)

    def absorb(self, other: Self) -> None:
        for index, agreements in other._agreements.items():
            self._agreements[index] += agreements
        self._losses += other._losses
        self._results += other._results
        self._unit = self._unit if other._unit == "mm" else other._unit
        self._outcomes += other._outcomes
        self._disputes += other._disputes
        for drawing in other._drawings:
            self._keep(drawing)
        for layered in other._layers:
            self._keep_layers(*layered)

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
            "hd95_found": _mean(row["hd95_found"] for row in per_class.values()),
            "hd95_unit": self._unit,
            "misses": sum(row["misses"] for row in per_class.values()),
            "samples": len(self._losses),
            "per_class": per_class,
        }

    def outcomes(self) -> Iterator[Outcome]:
        drawings = {name: draw for _, name, draw in self._drawings}
        ranked = sorted(
            self._outcomes, key=lambda o: (-o.case.error, o.sample.name not in drawings)
        )
        layers = self._layers_by_name()
        return (
            replace(o, draw=drawings.get(o.sample.name), layers=layers.get(o.sample.name))
            for o in ranked
        )

    def suspects(self, among: Self) -> list[Suspect]:
        usual = np.median(self._disputes)
        spread = np.median(np.abs(np.subtract(self._disputes, usual)))
        least = max(LEAST_DISPUTE, usual + DEVIATIONS * spread, 2 * usual)
        drawings = {name: draw for _, name, draw in among._drawings}
        layers = among._layers_by_name()
        return [
            Suspect(
                LabelIssue(
                    sample=outcome.sample.name,
                    split=outcome.sample.split,
                    kind="disputed_mask",
                    given=outcome.case.truth,
                    suggested=outcome.case.prediction,
                    score=dispute,
                ),
                drawings.get(outcome.sample.name),
                layers.get(outcome.sample.name),
            )
            for outcome, dispute in zip(among._outcomes, among._disputes, strict=True)
            if dispute >= least
        ]

    def results(self) -> Results:
        return Results(
            metric="dice", averaged_over="classes", notable_change=0.05, samples=self._results
        )

    def _keep(self, drawing: tuple[float, str, Draw]) -> None:
        is_full = len(self._drawings) >= self._most_drawings
        (heapq.heappushpop if is_full else heapq.heappush)(self._drawings, drawing)

    def _keep_layers(self, error: float, name: str, layers: Layers) -> None:
        heapq.heappush(self._layers, (error, name, layers))
        self._layer_bytes += layers.size_in_bytes()
        while self._layer_bytes > LAYERS_BYTES or len(self._layers) > self.most_pictures:
            self._layer_bytes -= heapq.heappop(self._layers)[2].size_in_bytes()
            self._least_error_layered = self._layers[0][0] if self._layers else error

    def _layers_by_name(self) -> dict[str, MakeLayers]:
        return {name: layers.model_copy for _, name, layers in self._layers}


def _dispute(truth: np.ndarray, predicted: np.ndarray, output: Segmented) -> float:
    """The share of the foreground where the model disagrees, each voxel by how sure it is."""
    assert output.confidence is not None
    foreground = np.count_nonzero(((truth > 0) | (predicted > 0)) & (truth != IGNORE))
    return float(
        output.confidence[truth != predicted].sum(dtype=np.int64) / 255 / (foreground or 1)
    )


def _class_scores(cases: list[Agreement]) -> dict[str, Any]:
    return {
        **{metric: _mean(getattr(case, metric) for case in cases) for metric in METRICS},
        "hd95_found": _mean(case.hd95 for case in cases if not case.is_miss),
        "cases": len(cases),
        "misses": sum(case.is_miss for case in cases),
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
