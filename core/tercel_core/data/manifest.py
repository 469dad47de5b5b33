"""What every format is read into."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, Self, TypeVar

from tercel_core.data.decoding.intensity import Range
from tercel_core.spec.dataset import SPLITS, Split
from tercel_core.spec.results import Finding
from tercel_core.spec.review import Correction

Target = TypeVar("Target")


@dataclass(frozen=True)
class Sample(Generic[Target]):
    name: str
    path: Path
    target: Target
    split: Split | None = None
    # A generated split keeps a group on one side, and spreads each stratum over all sides.
    group: str | None = None
    stratum: str = ""
    digest: str = ""
    # Of a target that lies in a file of its own. Splits go by `digest` alone.
    target_digest: str = ""
    shape: tuple[int, ...] = ()
    # By which near-duplicates are found. A volume has none.
    thumbnail: bytes = field(default=b"", repr=False)
    # As a DICOM image states it.
    patient: str = field(default="", repr=False)
    # The revision of its data set that brought it.
    added_in: int = 0


@dataclass(frozen=True)
class Manifest(Generic[Target]):
    format: str
    classes: list[str]
    samples: list[Sample[Target]]
    findings: list[Finding] = field(default_factory=list)
    intensity: Range | None = None
    # The samples whose labels a reviewer has vouched for.
    settled: frozenset[str] = frozenset()
    # Each class's code in the masks, where the format states them.
    mask_codes: tuple[int, ...] = ()
    rejected_boxes: dict[str, list[Correction]] = field(default_factory=dict)
    # Each sample's name with a tag that a reviewer has added or removed.
    settled_tags: frozenset[tuple[str, str]] = frozenset()
    # They are in no split yet. The one that they have is where a label would put them.
    unlabelled: tuple[Sample[None], ...] = ()

    def of(self, split: str) -> list[Sample[Target]]:
        return [sample for sample in self.samples if split in (sample.split, "all")]

    def counts(self) -> dict[str, int]:
        counts = Counter(sample.split for sample in self.samples)
        return {split: counts[split] for split in SPLITS}

    def noting(
        self,
        code: str,
        what: str,
        samples: list[str],
        remedy: str,
        reasons: Mapping[str, str] | None = None,
    ) -> Self:
        """The manifest with a finding about these samples, if there are any."""
        if not samples:
            return self
        finding = Finding.about(code, what, samples, remedy, reasons)
        return replace(self, findings=[*self.findings, finding])
