"""A model's main metric from its results, with each sample counted as often as it is drawn."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tercel_core.analysis.ranking import Ranked
from tercel_core.spec.serving import ClassTally, Results, SampleResult

RESAMPLES = 1000
# The bootstrap visits at most this many boxes in all, so large sets get fewer resamples.
MOST_WORK, FEWEST_RESAMPLES = 5_000_000, 100
IOUS = 10
RECALLS = np.linspace(0, 1, 101)
# From how often each sample is drawn, to the score and its weight in the mean over classes.
Measure = Callable[[np.ndarray], tuple[float, float]]
Interval = tuple[float, float]


def intervals_of(results: Results, clusters: Mapping[str, str]) -> dict[str, Interval]:
    """95%, of the main metric and for objects also at IoU 0.5. `clusters` are by digest."""
    rows, found = results.samples, {}
    names, members = np.unique([clusters[row.digest] for row in rows], return_inverse=True)
    has_objects = any(tally.truths for row in rows for tally in row.tallies.values())
    metrics = {results.metric: IOUS} | ({f"{results.metric}50": 1} if has_objects else {})
    for metric, ious in metrics.items() if len(names) > 1 else ():
        measures, draws = measures_of(rows, results.curve, ious), resamples(len(names), rows)
        if ends := interval([overall(results, measures, each[members]) for each in draws]):
            found[metric] = ends
    return found


def resamples(count: int, rows: Sequence[SampleResult]) -> Iterator[np.ndarray]:
    """How often each of so many is drawn. `rows` are all that each resample scores."""
    work = sum(1 + len(tally.found) for row in rows for tally in row.tallies.values())
    rng = np.random.default_rng(0)
    for _ in range(min(RESAMPLES, max(FEWEST_RESAMPLES, MOST_WORK // max(1, work)))):
        yield rng.multinomial(count, np.ones(count) / count).astype(float)


def interval(values: Sequence[float]) -> Interval | None:
    known = [value for value in values if not np.isnan(value)]
    return tuple(np.percentile(known, [2.5, 97.5]).tolist()) if known else None


def overall(results: Results, measures: dict[str, Measure], draws: np.ndarray) -> float:
    scores, weights = np.array([m(draws) for m in measures.values()] or [(0, 0)], float).T
    weights = weights if results.averaged_over == "samples" else np.sign(weights)
    return float(scores @ weights / weights.sum()) if weights.any() else np.nan


def measures_of(rows: list[SampleResult], curve: str, ious: int = IOUS) -> dict[str, Measure]:
    by_class: dict[str, dict[int, ClassTally]] = defaultdict(dict)
    for position, row in enumerate(rows):
        for name, tally in row.tallies.items():
            by_class[name][position] = tally
    if curve != "coco":
        return {name: _ranking(own, curve) for name, own in by_class.items()}
    return {
        name: _mean(own)
        if any(t.value is not None for t in own.values())
        else _average_precision(own, ious)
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


def _average_precision(tallies: dict[int, ClassTally], ious: int) -> Measure:
    """COCO's, with each box counted as often as its image is drawn."""
    images, truths = np.array(list(tallies)), np.array([t.truths for t in tallies.values()])
    found = [(-score, at, bits) for at, tally in tallies.items() for score, bits in tally.found]
    ranked = np.array(sorted(found, key=lambda box: box[0]), float).reshape(-1, 3).astype(int)
    hits = [np.flatnonzero(ranked[:, 2] >> iou & 1) for iou in range(ious)]

    def measure(draws: np.ndarray) -> tuple[float, float]:
        total, weights, area = draws[images] @ truths, draws[ranked[:, 1]], 0.0
        seen = weights.cumsum().clip(min=1)
        for at in hits if total else ():
            right = weights[at].cumsum()
            envelope = np.maximum.accumulate(np.append(right / seen[at], 0)[::-1])[::-1]
            area += envelope[np.searchsorted(right / total, RECALLS)].mean()
        return area / ious, total

    return measure
