"""The task's metrics, and its mistakes with their pictures."""

import math
from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any, Self

from PIL import Image, ImageDraw

from tercel_core.data.manifest import Sample
from tercel_core.spec.results import BadCase, Scores
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.drawing import thumbnail
from tercel_core.tasks.scorer import Outcome, Scorer
from tercel_keypoints.reader import Point


class PointScorer(Scorer[Point, Any, Point]):
    measure, most_pictures = "a hit rate", 300

    def __init__(self, hit_radius: float) -> None:
        self._hit_radius, self._outcomes = hit_radius, list[Outcome]()

    def add(self, sample: Sample[Point], given: Any, output: Point) -> None:
        distance = math.dist(sample.target, output) / math.hypot(*sample.shape)
        is_hit = distance <= self._hit_radius
        case = BadCase(
            sample=sample.name,
            kind="correct" if is_hit else "poorly_placed",
            truth="({:.0f}, {:.0f})".format(*sample.target),
            prediction="({:.0f}, {:.0f})".format(*output),
            confidence=1,
            error=distance,
        )
        self._outcomes.append(Outcome(sample, case, float(is_hit), partial(_draw, sample, output)))

    def absorb(self, other: Self) -> None:
        self._outcomes += other._outcomes

    def scores(self) -> Scores:
        return {
            "distance": fmean(outcome.case.error for outcome in self._outcomes),
            "hit_rate": fmean(outcome.quality for outcome in self._outcomes),
            "samples": len(self._outcomes),
        }

    def outcomes(self) -> Iterator[Outcome]:
        return iter(sorted(self._outcomes, key=lambda outcome: -outcome.case.error))

    def results(self) -> Results:
        samples = [
            SampleResult(
                sample=outcome.sample.name,
                digest=outcome.sample.digest,
                labelled=outcome.sample.target_digest,
                quality=outcome.quality,
                tallies={"point": ClassTally(value=outcome.quality)},
            )
            for outcome in self._outcomes
        ]
        return Results(
            metric="hit_rate", averaged_over="samples", notable_change=1, samples=samples
        )


def _draw(sample: Sample[Point], found: Point) -> Image.Image:
    """The true point is green, and the found one orange."""
    picture = thumbnail(sample.path, None)
    scale, pen = picture.width / sample.shape[1], ImageDraw.Draw(picture)
    for (x, y), colour in ((sample.target, "lime"), (found, "orange")):
        pen.circle((x * scale, y * scale), 10, outline=colour, width=3)
    return picture
