"""The scores of found objects, their thresholds, and the worst images."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from statistics import fmean
from typing import Any, Self, get_args

import numpy as np
from PIL import Image

from tercel_core.analysis.traits import Traits, look_of
from tercel_core.data.boxes import Boxes
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Sample
from tercel_core.spec.results import BACKGROUND, BadCase, BoxErrorKind, Scores
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.objects.average_precision import average_precisions
from tercel_core.tasks.objects.drawing import SIDE, draw_matches
from tercel_core.tasks.objects.matching import EXCUSED, Matches, claims, match_boxes
from tercel_core.tasks.objects.missing_boxes import missing_boxes, trusted_scores
from tercel_core.tasks.objects.records import Detections, ObjectSettings, Resized
from tercel_core.tasks.scorer import Outcome, Scorer, Suspect

LOWEST_THRESHOLD = 0.05
IOUS = np.linspace(0.5, 0.95, 10)


class BoxScorer(Scorer[Boxes, Any, Detections]):
    measure, most_pictures = "a share of right boxes", 300
    metric = "map"
    # COCO's limit for each class in each image.
    most_detections = 100

    def __init__(self, classes: list[str], settings: ObjectSettings) -> None:
        self._classes, self._settings = classes, settings
        self._results: list[tuple[Sample[Boxes], Detections]] = []

    def add(self, sample: Sample[Boxes], given: Any, output: Detections) -> None:
        self._results.append((sample, output))

    def absorb(self, other: Self) -> None:
        self._results += other._results

    def calibrate(self) -> None:
        """Give each class the threshold with the best F1, midway between two scores."""
        scores, labels, hits = self._hits
        for index, name in enumerate(self._classes):
            own = np.flatnonzero((labels == index) & (scores >= LOWEST_THRESHOLD))
            own = own[np.argsort(-scores[own], kind="stable")]
            if hits[own].any():
                best = int(
                    (
                        hits[own].cumsum() / (np.arange(1, len(own) + 1) + self._support[name])
                    ).argmax()
                )
                following = scores[own[best + 1]] if best + 1 < len(own) else LOWEST_THRESHOLD
                self._settings.thresholds[index] = float(scores[own[best]] + following) / 2

    def scores(self) -> Scores:
        precisions = self._precisions
        kinds = Counter(error.kind for matches in self._matches() for error in matches.errors)
        names = list(dict.fromkeys([*self._classes, *self._support]))
        return {
            self.metric: fmean(ap for ap, _ in precisions.values()) if precisions else None,
            f"{self.metric}50": fmean(ap50 for _, ap50 in precisions.values())
            if precisions
            else None,
            "samples": len(self._results),
            "errors": {kind: kinds[kind] for kind in get_args(BoxErrorKind)},
            "per_class": {name: self._class_scores(name) for name in names},
        }

    def outcomes(self) -> Iterator[Outcome]:
        matched = zip(self._results, self._matches(), strict=True)
        for (sample, _), matches in sorted(matched, key=lambda pair: -len(pair[1].errors)):
            draw = partial(self.draw, sample, matches)
            yield Outcome(sample, _bad_case(sample, matches), matches.quality, draw)

    def suspects(self, among: Self) -> list[Suspect]:
        least = trusted_scores(*self._hits, self._settings.thresholds)
        return [
            suspect
            for sample, found in among._results
            for suspect in missing_boxes(sample, found.above(least), self._classes, self._settings)
        ]

    def results(self) -> Results:
        matched = zip(self._results, self._matches(), strict=True)
        samples = [
            SampleResult(
                sample=sample.name,
                digest=sample.digest,
                labelled=sample.target_digest,
                quality=v.quality,
                tallies=self._tallies(sample, found),
            )
            for (sample, found), v in matched
        ]
        return Results(
            metric=self.metric, averaged_over="classes", notable_change=0.2, samples=samples
        )

    def _tallies(self, sample: Sample[Boxes], found: Detections) -> dict[str, ClassTally]:
        truth = sample.target.boxes
        taken = np.stack([claims(truth, found, self._classes, iou) for iou in IOUS])
        bits = 2 ** np.arange(len(IOUS)) @ (taken >= 0)
        counts = Counter(box.label for box in truth if not box.ignored)
        tallies = {name: ClassTally(truths=count) for name, count in counts.items()}
        for at in np.flatnonzero(taken[0] != EXCUSED):
            tally = tallies.setdefault(self._classes[found.labels[at]], ClassTally())
            if len(tally.found) < self.most_detections:
                tally.found.append((round(float(found.scores[at]), 9), int(bits[at])))
        return tallies

    def _matches(self) -> list[Matches]:
        thresholds = np.array(self._settings.thresholds)
        return [
            match_boxes(s.target.boxes, f.above(thresholds), self._classes)
            for s, f in self._results
        ]

    def _class_scores(self, name: str) -> dict[str, Any]:
        ap, ap50 = self._precisions.get(name, (None, None))
        support, threshold, shown = self._support[name], None, np.zeros(0, bool)
        if name in self._classes:
            index, (scores, labels, hits) = self._classes.index(name), self._hits
            threshold = self._settings.thresholds[index]
            shown = hits[(labels == index) & (scores >= threshold)]
        return {
            "ap": ap,
            "ap50": ap50,
            "support": support,
            "threshold": threshold,
            "precision": float(shown.mean()) if len(shown) else None,
            "recall": int(shown.sum()) / support if support else None,
        }

    @cached_property
    def _support(self) -> Counter[str]:
        boxes = (box for sample, _ in self._results for box in sample.target.boxes)
        return Counter(box.label for box in boxes if not box.ignored)

    @cached_property
    def _precisions(self) -> dict[str, tuple[float, float]]:
        images = [(sample.target.boxes, found) for sample, found in self._results]
        labels = [box.label for truth, _ in images for box in truth]
        names = list(dict.fromkeys([*self._classes, *labels]))
        return average_precisions(images, names, self.most_detections)

    @cached_property
    def _hits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The score and class of every found box, and whether it is right."""
        taken = np.concatenate([claims(s.target.boxes, f, self._classes) for s, f in self._results])
        scores = np.concatenate([found.scores for _, found in self._results])
        labels = np.concatenate([found.labels for _, found in self._results])
        counts = taken != EXCUSED
        return scores[counts], labels[counts], taken[counts] >= 0

    def draw(self, sample: Sample[Boxes], matches: Matches) -> Image.Image:
        picture = read_picture(sample.path, self._settings.intensity, at_least=SIDE)
        return draw_matches(picture.image, picture.width, matches, sample.name)


def traits_of(sample: Sample[Boxes], given: Resized) -> Traits:
    corners, traits = sample.target.corners(), look_of(given.pixels.mean(2, np.float32))
    if len(corners):
        areas = (corners[:, 2:] - corners[:, :2]).prod(1) / (given.height * given.width)
        traits["object_size"] = float(np.median(areas))
    return traits | {"objects": len(corners)}


def _bad_case(sample: Sample[Boxes], matches: Matches) -> BadCase:
    """Truth and prediction are those of the image's commonest error."""
    if not matches.errors:
        labels = Counter(box.label for box in sample.target.boxes).most_common(1)
        both = dict.fromkeys(("truth", "prediction"), labels[0][0] if labels else BACKGROUND)
        right = {"sample": sample.name, "kind": "correct", "confidence": 1, "error": 0}
        return BadCase.model_validate(right | both | {"errors": []})
    pairs = Counter((error.truth, error.prediction, error.kind) for error in matches.errors)
    (truth, prediction, kind), _ = pairs.most_common(1)[0]
    scores = (
        e.score or 0.0 for e in matches.errors if (e.truth, e.prediction) == (truth, prediction)
    )
    return BadCase(
        sample=sample.name,
        kind=kind,
        truth=truth or BACKGROUND,
        prediction=prediction or BACKGROUND,
        confidence=max(scores),
        error=len(matches.errors),
        errors=matches.errors,
    )
