"""Two models' results on the same samples, side by side. It needs no torch."""

from functools import partial

import numpy as np
from pydantic import BaseModel, Field

from tercel_core.analysis.resampling import interval, measures_of, overall, resamples
from tercel_core.spec.serving import Results, SampleResult

MOST_LISTED = 200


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
    sides = [measures_of([pair[side] for pair in pairs], b.curve) for side in (0, 1)]
    once, score = np.ones(len(pairs)), partial(overall, b)
    drawn = resamples(len(pairs), [row for pair in pairs for row in pair])
    differences = [score(sides[1], draws) - score(sides[0], draws) for draws in drawn]
    changed = [
        ChangedSample(sample=new.sample, **dict(_change(old.quality, new.quality)))
        for old, new in sorted(pairs, key=lambda pair: -abs(pair[1].quality - pair[0].quality))
        if abs(new.quality - old.quality) >= b.notable_change
    ]
    fixed, broken = ([c for c in changed if sign * (c.difference or 0) > 0] for sign in (1, -1))
    return Comparison(
        **dict(_change(*(score(side, once) for side in sides))),
        metric=b.metric,
        samples=len(pairs),
        interval=interval(differences),
        per_class={
            name: _change(*(score({name: s[name]} if name in s else {}, once) for s in sides))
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
