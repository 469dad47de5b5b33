"""Compares recent requests with a model's validation images, by a few numbers for each image.

Held-out images always differ a little, so a change counts only if it is both large and beyond
chance. docs/monitoring.md has the measurements behind the limits.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tercel_core.analysis.answers import FAULTY, Answer, gist_of
from tercel_core.spec.monitoring import DriftChange, DriftVerdict

# A model's bundle has its validation images' signatures under this name.
REFERENCE = "drift-2"
WINDOW, FEWEST_REQUESTS, MOST_REFERENCES = 200, 30, 500
# A signature is a class's index, these traits, and a projection of the network's features.
TRAITS = {
    "doubt": ("The answers are less sure", "The answers are surer"),
    "amount": ("The answers are higher, or find more", "The answers are lower, or find less"),
    "brightness": ("The images are brighter", "The images are darker"),
    # The mean follows the scene, and the brightest pixels mostly follow the exposure.
    "highlights": ("The brightest parts are brighter", "The brightest parts are darker"),
    "contrast": ("The images have more contrast", "The images have less contrast"),
    "sharpness": ("The images are sharper or noisier", "The images are more blurred"),
    "saturation": ("The images are more colourful", "The images are paler"),
    "red": ("The images are redder", "The images are greener"),
    "yellow": ("The images are yellower", "The images are bluer"),
}
CLASS, DOUBT, LOOK, FEATURES = 0, 1, slice(3, 1 + len(TRAITS)), slice(1 + len(TRAITS), None)
PROJECTED = 48
WIDTH = 1 + len(TRAITS) + PROJECTED
LINES = 32

# Kolmogorov and Smirnov's distance must pass its critical value at 0.001 by the margin.
CRITICAL, TRAIT_MARGIN = 1.95, 0.2
# Of the classes' total variation, beyond what chance gives.
CLASS_MARGIN = 0.2
# Of the squared distance between the features' means, in units of their total variance.
FEATURE_MARGIN = 0.2


def signature(
    answer: Answer, classes: list[str], pixels: np.ndarray | None, features: np.ndarray | None
) -> np.ndarray:
    """`pixels` are the network's input, as (row, column, channel). What is unknown is zero."""
    gist, row = gist_of(answer), np.zeros(WIDTH, np.float32)
    names = [*classes, FAULTY, None]
    row[: LOOK.start] = names.index(gist.main_class), gist.doubt, gist.amount
    if pixels is not None:
        row[LOOK] = _look(pixels)
    if features is not None:
        roots = np.sign(features) * np.sqrt(np.abs(features))
        # Not a matrix product: BLAS would wake threads that then spin on the network's cores.
        projected = np.einsum("f,fp->p", roots, _projection(len(roots)))
        row[FEATURES] = projected / (math.sqrt(np.square(roots).sum()) + 1e-12)
    return np.nan_to_num(row, posinf=0, neginf=0)


def compare(reference: np.ndarray, recent: np.ndarray, classes: list[str]) -> DriftVerdict:
    if len(recent) < FEWEST_REQUESTS:
        detail = f"It takes {FEWEST_REQUESTS} requests to tell, and there have been {len(recent)}."
        return DriftVerdict(drifted=False, score=0, requests=len(recent), detail=detail)
    # An image that is sent again and again is no more evidence than it was at first.
    distinct = np.unique(recent.round(4), axis=0)
    by_chance = math.sqrt(1 / len(reference) + 1 / len(distinct))
    changes = [
        *_traits(reference, distinct, by_chance),
        _classes(reference[:, CLASS], distinct[:, CLASS], by_chance, classes),
        *_features(reference[:, FEATURES], distinct[:, FEATURES], by_chance),
    ]
    changes.sort(key=lambda change: -change.score)
    found = [change for change in changes if change.score > 1]
    against = f"the last {len(recent)} requests with {len(reference)} validation images"
    said = " ".join(f"{change.detail}." for change in found[:3]) or "Nothing has changed much."
    return DriftVerdict(
        drifted=bool(found),
        score=changes[0].score,
        requests=len(recent),
        detail=f"{said} This compares {against}.",
        changes=found,
    )


def _look(pixels: np.ndarray) -> tuple[float, ...]:
    """From a few whole rows, which keep the fine detail that thinning both ways would lose."""
    rows = pixels[:: max(1, len(pixels) // LINES)]
    colours = rows[:, ::4, [0, 1, 2] if rows.shape[2] == 3 else [0, 0, 0]]
    red, green, blue = colours.reshape(-1, 3).T.astype(np.float32)
    grey = rows[..., rows.shape[2] // 2].astype(np.float32)
    fine, coarse = (np.square(grey[:, step:] - grey[:, :-step]).sum() for step in (1, 4))
    light = (abs(red) + abs(green) + abs(blue)).mean() / 3 + 1e-6
    redness, yellowness = red - green, (red + green) / 2 - blue
    return (
        grey.mean(),
        grey.max(),
        grey.std() / light,
        fine / (coarse + 1e-9),
        (abs(redness).mean() + abs(yellowness).mean()) / light,
        redness.mean() / light,
        yellowness.mean() / light,
    )


@lru_cache(maxsize=16)
def _projection(width: int) -> np.ndarray:
    """Bundles hold what it gave, so it uses the generator whose stream NumPy never changes."""
    return np.random.RandomState(0).standard_normal((width, PROJECTED)).astype(np.float32)


def _traits(reference: np.ndarray, recent: np.ndarray, by_chance: float) -> Iterator[DriftChange]:
    for column, (name, (higher, lower)) in enumerate(TRAITS.items(), DOUBT):
        # Rounded, as runtimes differ in the last digits, and a sure model's doubt is all of those.
        places = 2 if column == DOUBT else 4
        then, now = (np.sort(rows[:, column].round(places)) for rows in (reference, recent))
        values = np.r_[then, now]
        before, after = (own.searchsorted(values, "right") / len(own) for own in (then, now))
        gaps = np.asarray(before - after)
        widest = float(gaps[abs(gaps).argmax()])
        score = abs(widest) / min(0.99, CRITICAL * by_chance + TRAIT_MARGIN)
        is_testable = CRITICAL * by_chance < 1
        detail = higher if widest > 0 else lower
        yield DriftChange(name=name, score=round(score * is_testable, 3), detail=detail)


def _classes(then: np.ndarray, now: np.ndarray, by_chance: float, names: list[str]) -> DriftChange:
    names = [*(repr(name) for name in names), "a fault", "nothing"]
    before, after = (np.bincount(c.astype(int), minlength=len(names)) / len(c) for c in (then, now))
    pooled = (before * len(then) + after * len(now)) / (len(then) + len(now))
    expected = math.sqrt(0.5 / math.pi) * by_chance * np.sqrt(pooled * (1 - pooled)).sum()
    score = abs(after - before).sum() / 2 / (expected + by_chance + CLASS_MARGIN)
    risen = int((after - before).argmax())
    detail = f"The model finds {names[risen]} in {after[risen]:.0%} of the images, up from "
    return DriftChange(name="classes", score=round(score, 3), detail=f"{detail}{before[risen]:.0%}")


def _features(then: np.ndarray, now: np.ndarray, by_chance: float) -> Iterator[DriftChange]:
    if len(then) < 2 or not (variance := then.var(0, ddof=1).sum()):
        return
    shift = np.square(now.mean(0) - then.mean(0)).sum() / variance
    score = float(shift / (6 * by_chance**2 + FEATURE_MARGIN))
    yield DriftChange(name="features", score=round(score, 3), detail="The images show other things")
