"""Stratified folds for cross-validation, which keep related samples together."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.data.related.clusters import clusters_of
from tercel_core.data.related.units import Unit
from tercel_core.data.split import assign_splits
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import SplitSpec


def in_fold(
    manifest: Manifest[Target], number: int, count: int, spec: SplitSpec
) -> Manifest[Target]:
    """The fold is the test split, and validation is cut from the others.

    A fold that also chose the checkpoint would flatter it. The real test split is left out.
    """
    pool = [sample for sample in manifest.samples if sample.split != "test"]
    folds = fold_of_each(pool, count, spec)
    samples = [replace(s, split="test" if folds[s.digest] == number else "train") for s in pool]
    return assign_splits(replace(manifest, samples=samples), spec)


def fold_of_each(samples: list[Sample[Any]], count: int, spec: SplitSpec) -> dict[str, int]:
    """By digest. The largest groups go first, each to the fold with the fewest of its class."""
    units = _units(samples, spec.auto_group)
    if len(units) < 2 * count or 2 * count * max(len(u.samples) for u in units) > 3 * len(samples):
        units = _units(samples, guesses=False)  # A guess must not leave a fold nearly empty.
    if len(units) < max(count, 4):
        raise InvalidInput(
            "too_few_samples",
            f"folds: there are only {len(units)} samples or groups outside the test split, for "
            f"{count} folds. Lower it, or add data.",
        )
    held, folds = [Counter[str]() for _ in range(count)], dict[str, int]()
    for unit in sorted(units, key=lambda unit: (-len(unit.samples), unit.lot(spec.seed))):
        fold = min(range(count), key=lambda n: (held[n][unit.stratum], held[n].total()))
        held[fold].update(sample.stratum for sample in unit.samples)
        folds |= dict.fromkeys((sample.digest for sample in unit.samples), fold)
    return folds


def _units(samples: list[Sample[Any]], guesses: bool) -> list[Unit]:
    clusters, members = clusters_of(samples, guesses), defaultdict(list)
    for sample in samples:
        members[clusters[sample.digest]].append(sample)
    sizes = Counter(sample.stratum for sample in samples)
    return [
        Unit(together, min((s.stratum for s in together), key=lambda name: (sizes[name], name)))
        for together in members.values()
    ]
