"""Seeded, stratified splits that stay put as a data set grows."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any, Protocol

from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.errors import InvalidInput
from tercel_core.files import fingerprint
from tercel_core.spec.dataset import SPLITS, Split, SplitSpec


class SplitMemory(Protocol):
    """Assignments by content hash. A `scheme` stands for the ratios, seed and grouping."""

    def recall(self, scheme: str, digests: list[str]) -> dict[str, Split]: ...

    def remember(self, scheme: str, assignments: dict[str, Split]) -> None: ...

    def stamp(self) -> object:
        """A value that changes whenever any assignment does."""


class ReadOnly:
    """For a look at the splits that a job would get, which must not settle them."""

    def __init__(self, memory: SplitMemory | None) -> None:
        self._memory, self.was_asked = memory, False

    def recall(self, scheme: str, digests: list[str]) -> dict[str, Split]:
        self.was_asked = True
        return self._memory.recall(scheme, digests) if self._memory else {}

    def remember(self, scheme: str, assignments: dict[str, Split]) -> None:
        pass

    def stamp(self) -> object:
        return self._memory and self._memory.stamp()


@dataclass
class _Unit:
    """Samples that must stay together: copies of one file, or one patient's slices."""

    samples: list[Sample[Any]]
    split: Split | None = None

    def lot(self, seed: int) -> bytes:
        return hashlib.sha256(f"{seed}:{min(s.digest for s in self.samples)}".encode()).digest()


def assign_splits(
    manifest: Manifest[Target], spec: SplitSpec, memory: SplitMemory | None = None
) -> Manifest[Target]:
    """Given splits stand. A missing validation split is cut from the training split."""
    given = {sample.split for sample in manifest.samples}
    if "val" in given or given == {"test"}:
        return manifest
    if "test" in given:
        spec = spec.replace(test=0)
    open_samples = [sample for sample in manifest.samples if sample.split != "test"]
    scheme = fingerprint(spec.model_dump(exclude_none=True))
    digests = [sample.digest for sample in open_samples]
    known = {} if memory is None else memory.recall(scheme, digests)
    units = _units(open_samples, known)
    _draw(units, spec)
    drawn = {sample.digest: unit.split or "train" for unit in units for sample in unit.samples}
    if memory is not None:
        memory.remember(scheme, {d: split for d, split in drawn.items() if known.get(d) != split})
    samples = [
        sample if sample.split == "test" else replace(sample, split=drawn[sample.digest])
        for sample in manifest.samples
    ]
    return replace(manifest, samples=samples)


def require_trainable(manifest: Manifest[Any]) -> None:
    counts = manifest.counts()
    if not counts["train"] or not counts["val"]:
        found = ", ".join(f"{count} in {split}" for split, count in counts.items())
        raise InvalidInput(
            "too_few_samples",
            f"Training needs samples in both train and val, and there are {found}. Add different "
            "images, or arrange them in train and val folders. Files that an earlier job held out "
            "stay held out unless dataset.split.seed changes.",
        )


def _units(samples: list[Sample[Any]], known: dict[str, Split]) -> list[_Unit]:
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        while (above := leaders.setdefault(key, key)) != key:
            leaders[key] = leaders[above]
            key = above
        return key

    for sample in samples:
        if sample.group is not None:
            leaders[leader(sample.digest)] = leader(f"group {sample.group}")
    members = defaultdict(list)
    for sample in samples:
        members[leader(sample.digest)].append(sample)
    units = [_Unit(together) for together in members.values()]
    for unit in units:
        earlier = [known[sample.digest] for sample in unit.samples if sample.digest in known]
        # Where members disagree the held-out side wins, so that nothing moves into training.
        unit.split = max(earlier, key=SPLITS.index, default=None)
    return units


def _draw(units: list[_Unit], spec: SplitSpec) -> None:
    strata = defaultdict(list)
    for unit in sorted(units, key=lambda unit: unit.lot(spec.seed)):
        strata[min(sample.stratum for sample in unit.samples)].append(unit)
    for stratum in strata.values():
        _fill(stratum, spec)
    if not any(unit.split == "val" for unit in units):
        # A subset of an earlier data set can have lost all its validation samples.
        for stratum in strata.values():
            training = [unit for unit in stratum if unit.split == "train"]
            for unit in training[: _share(len(training), spec.val, needs=2)]:
                unit.split = "val"


def _fill(stratum: list[_Unit], spec: SplitSpec) -> None:
    """Give new units to whichever sides are short of their share; training keeps at least one."""
    have = Counter(unit.split for unit in stratum)
    wanted: list[tuple[Split, int]] = [
        ("train", 1),
        ("val", _share(len(stratum), spec.val, needs=2)),
        ("test", _share(len(stratum), spec.test, needs=3)),
    ]
    for unit in stratum:
        if unit.split is None:
            unit.split = next((split for split, count in wanted if have[split] < count), "train")
            have[unit.split] += 1


def _share(units: int, ratio: float, needs: int) -> int:
    return min(units - 1, max(1, round(units * ratio))) if ratio and units >= needs else 0
