"""Two models' results on the same samples, side by side. It needs no torch."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel, Field

from tercel_core.analysis.ranking import Ranked
from tercel_core.spec.serving import ClassTally, Results, SampleResult

RESAMPLES = 1000
# The bootstrap visits at most this many boxes in all, so large sets get fewer resamples.
MOST_WORK, FEWEST_RESAMPLES = 5_000_000, 100
MOST_LISTED = 200
IOUS = 10
RECALLS = np.linspace(0, 1, 101)
# From how often each sample is drawn, to the score and its weight in the mean over classes.
Measure = Callable[[np.ndarray], tuple[float, float]]


class Change(BaseModel):
    a: float | None
    b: float | None
    difference: float | None = Field(description="b less a.")


class ChangedSample(Change):
    sample: str = Field(examples=["val/blight/12.jpg"])


class Comparison(Change):
    metric: str = Field(examples=["accuracy"])
    samples: int
    interval: tuple[float, float] | None = Field(description="95%, by a paired bootstrap.")
    per_class: dict[str, Change]
    fixed_count: int
    broken_count: int
    fixed: list[ChangedSample] = Field(description="Up to 200, the largest change first.")
    broken: list[ChangedSample]


def shared_samples(a: Results, b: Results) -> list[tuple[SampleResult, SampleResult]]:
    """Those that both were scored on, against the same labels, and that neither has learnt."""
    theirs = {(row.digest, row.labelled): row for row in a.samples if not row.is_seen}
    ours = (row for row in b.samples if not row.is_seen)
    return [(theirs[key], row) for row in ours if (key := (row.digest, row.labelled)) in theirs]


def compare(a: Results, b: Results) -> Comparison:
    pairs = shared_samples(a, b)
    sides = [_measures([pair[side] for pair in pairs], b.curve) for side in (0, 1)]

    def overall(measures: dict[str, Measure], draws: np.ndarray) -> float:
        scores, weights = np.array([m(draws) for m in measures.values()] or [(0, 0)], float).T
        weights = weights if b.averaged_over == "samples" else np.sign(weights)
        return float(scores @ weights / weights.sum()) if weights.any() else np.nan

    once, rng = np.ones(len(pairs)), np.random.default_rng(0)
    work = sum(1 + len(t.found) for pair in pairs for row in pair for t in row.tallies.values())
    differences = []
    for _ in range(min(RESAMPLES, max(FEWEST_RESAMPLES, MOST_WORK // max(1, work)))):
        draws = rng.multinomial(len(pairs), once / len(pairs)).astype(float)
        differences.append(overall(sides[1], draws) - overall(sides[0], draws))
    known = [difference for difference in differences if not np.isnan(difference)]
    changed = [
        ChangedSample(sample=new.sample, **dict(_change(old.quality, new.quality)))
        for old, new in sorted(pairs, key=lambda pair: -abs(pair[1].quality - pair[0].quality))
        if abs(new.quality - old.quality) >= b.notable_change
    ]
    fixed, broken = ([c for c in changed if sign * (c.difference or 0) > 0] for sign in (1, -1))
    return Comparison(
        **dict(_change(*(overall(side, once) for side in sides))),
        metric=b.metric,
        samples=len(pairs),
        interval=tuple(np.percentile(known, [2.5, 97.5])) if known else None,
        per_class={
            name: _change(*(overall({name: s[name]} if name in s else {}, once) for s in sides))
            for name in sorted(sides[0].keys() | sides[1].keys())
        },
        fixed_count=len(fixed),
        broken_count=len(broken),
        fixed=fixed[:MOST_LISTED],
        broken=broken[:MOST_LISTED],
    )


def _change(a: float, b: float) -> Change:
    old, new, difference = (None if np.isnan(value) else value for value in (a, b, b - a))
    return Change(a=old, b=new, difference=difference)


def _measures(rows: list[SampleResult], curve: str) -> dict[str, Measure]:
    by_class: dict[str, dict[int, ClassTally]] = defaultdict(dict)
    for position, row in enumerate(rows):
        for name, tally in row.tallies.items():
            by_class[name][position] = tally
    if curve != "coco":
        return {name: _ranking(own, curve) for name, own in by_class.items()}
    return {
        name: (_mean if any(t.value is not None for t in own.values()) else _average_precision)(own)
        for name, own in by_class.items()
    }


def _mean(tallies: dict[int, ClassTally]) -> Measure:
    owners, values = np.array(list(tallies)), np.array([t.value or 0 for t in tallies.values()])

    def measure(draws: np.ndarray) -> tuple[float, float]:
        count = draws[owners].sum()
        return draws[owners] @ values / max(count, 1), count

    return measure


def _ranking(tallies: dict[int, ClassTally], curve: str) -> Measure:
    found = [(at, score, bits) for at, tally in tallies.items() for score, bits in tally.found]
    owners, scores, are_positive = np.array(found).T
    ranked = Ranked(scores, are_positive)

    def measure(draws: np.ndarray) -> tuple[float, float]:
        area = (ranked.auroc if curve == "roc" else ranked.average_precision)(
            draws[owners.astype(int)]
        )
        return area or 0, area is not None

    return measure


def _average_precision(tallies: dict[int, ClassTally]) -> Measure:
    """COCO's, with each box counted as often as its image is drawn."""
    images, truths = np.array(list(tallies)), np.array([t.truths for t in tallies.values()])
    found = [(-score, at, bits) for at, tally in tallies.items() for score, bits in tally.found]
    ranked = np.array(sorted(found, key=lambda box: box[0]), float).reshape(-1, 3).astype(int)
    hits = [np.flatnonzero(ranked[:, 2] >> iou & 1) for iou in range(IOUS)]

    def measure(draws: np.ndarray) -> tuple[float, float]:
        total, weights, area = draws[images] @ truths, draws[ranked[:, 1]], 0.0
        seen = weights.cumsum().clip(min=1)
        for at in hits if total else ():
            right = weights[at].cumsum()
            envelope = np.maximum.accumulate(np.append(right / seen[at], 0)[::-1])[::-1]
            area += envelope[np.searchsorted(right / total, RECALLS)].mean()
        return area / IOUS, total

    return measure
