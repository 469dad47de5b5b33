"""Deals units, which are samples that must stay together, to the sides of a split."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from tercel_core.data.manifest import Sample
from tercel_core.data.related.ties import leaders_of
from tercel_core.spec.dataset import SPLITS, Split, SplitSpec


@dataclass
class Unit:
    """Identical files or a group's members. One that ties have joined from several weighs more."""

    samples: list[Sample[Any]]
    stratum: str
    split: Split | None = None
    weight: int = 1

    def lot(self, seed: int) -> bytes:
        return hashlib.sha256(f"{seed}:{min(s.digest for s in self.samples)}".encode()).digest()


def units_of(samples: list[Sample[Any]], known: dict[str, Split]) -> list[Unit]:
    leaders = leaders_of((s.digest, f"group {s.group}") for s in samples if s.group is not None)
    members = defaultdict(list)
    for sample in samples:
        members[leaders.get(sample.digest, sample.digest)].append(sample)
    units = [Unit(together, min(s.stratum for s in together)) for together in members.values()]
    for unit in units if known else []:
        earlier = [known[sample.digest] for sample in unit.samples if sample.digest in known]
        # Where members disagree the held-out side wins, so that nothing moves into training.
        unit.split = max(earlier, key=SPLITS.index, default=None)
    return units


def deal(units: list[Unit], spec: SplitSpec) -> dict[str, Split]:
    """Each sample's side, by its digest."""
    strata = defaultdict(list)
    for unit in sorted(units, key=lambda unit: unit.lot(spec.seed)):
        strata[unit.stratum].append(unit)
    for stratum in strata.values():
        _fill(stratum, spec)
    if not any(unit.split == "val" for unit in units):
        # A subset of an earlier data set can have lost all its validation samples.
        for stratum in strata.values():
            training = [unit for unit in stratum if unit.split == "train"]
            for unit in training[: shares(len(training), spec)["val"]]:
                unit.split = "val"
    return {sample.digest: unit.split or "train" for unit in units for sample in unit.samples}


def shares(count: int, spec: SplitSpec) -> dict[Split, int]:
    """How many of so many units are held out."""

    def share(ratio: float, needs: int) -> int:
        return min(count - 1, max(1, round(count * ratio))) if ratio and count >= needs else 0

    return {"val": share(spec.val, needs=2), "test": share(spec.test, needs=3)}


def _fill(stratum: list[Unit], spec: SplitSpec) -> None:
    """Give new units to whichever sides they bring nearer their share; training keeps one."""
    have = Counter[Split | None]()
    for unit in stratum:
        have[unit.split] += unit.weight
    wanted = shares(have.total(), spec)
    new = [unit for unit in stratum if unit.split is None]
    for unit in new:
        short = (side for side, count in wanted.items() if have[side] + unit.weight / 2 <= count)
        unit.split = next(short, "train") if have["train"] else "train"
        have[unit.split] += unit.weight
    for side in (side for side, count in wanted.items() if count and not have[side]):
        # Every unit was too heavy for it, so it takes the lightest.
        spare = (unit for unit in new if unit.split == "train" and unit.weight < have["train"])
        if lightest := min(spare, key=lambda unit: unit.weight, default=None):
            lightest.split = side
            have["train"] -= lightest.weight
