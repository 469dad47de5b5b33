"""Finds groups of samples that a model does worse on, by more than chance."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from tercel_core.analysis.traits import Traits
from tercel_core.spec.review import WeakSlice

# The chance that any slice is named where results have nothing to do with the images.
FALSE_ALARMS = 0.01
FEWEST_SAMPLES = 5
SMALLEST_GAP = 0.03
MOST_SLICES, MOST_FOLDERS = 5, 200
SHARES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
# For each slice: its trait, 1 if low values belong to it or -1 if high ones, and its wording.
EXTREMES = {
    "dark": ("brightness", 1, "darkest images"),
    "bright": ("brightness", -1, "brightest images"),
    "blurred": ("sharpness", 1, "most blurred images"),
    "low resolution": ("pixels", 1, "images of the lowest resolution"),
    "small objects": ("object_size", 1, "images with the smallest objects"),
    "crowded": ("objects", -1, "images with the most objects"),
}


@dataclass(frozen=True)
class Candidate:
    name: str
    words: str
    members: np.ndarray


def weak_slices(
    names: Sequence[str],
    traits: Sequence[Traits],
    qualities: np.ndarray,
    measure: str,
    classes: Sequence[str] = (),
) -> list[tuple[WeakSlice, np.ndarray]]:
    """Each slice with its samples' positions. `measure` words a quality, as "an accuracy".

    The samples of a named slice are set aside, so that one cause is not named twice.
    """
    candidates = [*_extremes(traits), *_folders(names, set(classes))]
    is_left, found = np.isfinite(qualities), list[tuple[WeakSlice, np.ndarray]]()
    tried = len(candidates)
    while candidates and len(found) < MOST_SLICES:
        p_values = [_p_value(qualities[is_left], c.members[is_left]) * tried for c in candidates]
        if min(p_values) > FALSE_ALARMS:
            break
        weakest = candidates[int(np.argmin(p_values))]
        is_left &= ~weakest.members
        size, score = int(weakest.members.sum()), float(qualities[weakest.members].mean())
        others = float(qualities[is_left].mean())
        detail = (
            f"The {size} {weakest.words} have {measure} of {score:.2f}, against {others:.2f} for "
            f"{is_left.sum()} others."
        )
        figures = {"size": size, "score": score, "others": others, "p_value": min(p_values)}
        named = WeakSlice.model_validate({"name": weakest.name, "detail": detail, **figures})
        found.append((named, np.flatnonzero(weakest.members)))
        candidates = [candidate for candidate in candidates if candidate.name != weakest.name]
    return found


def _p_value(qualities: np.ndarray, is_inside: np.ndarray) -> float:
    """The probability that a random group of this size would score as badly."""
    inside, outside = qualities[is_inside], qualities[~is_inside]
    if min(len(inside), len(outside)) < FEWEST_SAMPLES:
        return 1.0
    if outside.mean() - inside.mean() < SMALLEST_GAP:
        return 1.0
    # An exact test on the number of poor samples. A rank test overrates a few rare errors.
    cuts = [1.0] if np.isin(qualities, (0, 1)).all() else np.quantile(qualities, (0.1, 0.25, 0.5))
    counts = [((inside < cut).sum(), (qualities < cut).sum()) for cut in cuts]
    counts += [((inside <= qualities.min()).sum(), (qualities <= qualities.min()).sum())]
    tails = [stats.hypergeom.sf(own - 1, len(qualities), n, len(inside)) for own, n in set(counts)]
    return float(min(tails) * len(tails))


def _extremes(traits: Sequence[Traits]) -> Iterator[Candidate]:
    for name, (trait, sign, words) in EXTREMES.items():
        values = sign * np.array([row.get(trait, np.nan) for row in traits], float)
        known = np.sort(values[np.isfinite(values)])
        if len(known) < 2 * FEWEST_SAMPLES:
            continue
        # Also cut at the widest gap between values, which can separate two cameras' images.
        lower = known[FEWEST_SAMPLES - 1 : len(known) * 2 // 3 + 1]
        cuts = {known[int(share * (len(known) - 1))] for share in SHARES}
        for cut in sorted(cuts | {lower[np.diff(lower).argmax()]}):
            if FEWEST_SAMPLES <= (members := values <= cut).sum() <= len(known) - FEWEST_SAMPLES:
                yield Candidate(name, words, members)


def _folders(names: Sequence[str], classes: set[str]) -> Iterator[Candidate]:
    """By a folder's own name, so that one camera's folders under each class count as one."""
    positions = defaultdict(list)
    for position, name in enumerate(names):
        for folder in set(name.split("/")[:-1]) - classes:
            positions[folder].append(position)
    for folder in sorted(positions, key=lambda name: (-len(positions[name]), name))[:MOST_FOLDERS]:
        if FEWEST_SAMPLES <= len(positions[folder]) <= len(names) - FEWEST_SAMPLES:
            members = np.zeros(len(names), bool)
            members[positions[folder]] = True
            yield Candidate(f"folder {folder}", f"samples in the folder '{folder}'", members)
