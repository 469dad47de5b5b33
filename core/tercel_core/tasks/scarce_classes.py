"""Findings on classes that the split leaves too little of."""

from collections import Counter
from collections.abc import Callable

from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.spec.dataset import SPLITS

FEW_IN_TRAINING = 10


def note_scarce_classes(
    manifest: Manifest[Target],
    count: Callable[[list[Sample[Target]]], Counter[str]],
    unit: str,
    classes: list[str] | None = None,
) -> Manifest[Target]:
    """`unit` is what is counted, in the plural. `classes` may give another order."""
    counts = {split: count(manifest.of(split)) for split in SPLITS if manifest.of(split)}
    classes = classes or manifest.classes
    return manifest.noting(
        "rare_classes",
        f"Classes have fewer than {FEW_IN_TRAINING} training {unit}",
        [name for name in classes if counts.get("train", Counter())[name] < FEW_IN_TRAINING],
        "Their scores mean little; add images.",
    ).noting(
        "class_missing_from_split",
        "Classes are absent from a split",
        [f"{name} in {split}" for name in classes for split in counts if not counts[split][name]],
        "They cannot be learnt or scored there; add images.",
    )
