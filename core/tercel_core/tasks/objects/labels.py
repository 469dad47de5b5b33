"""The class list of a data set of objects, and what is wrong with it."""

from collections import Counter
from dataclasses import replace

import numpy as np

from tercel_core.data.boxes import Boxes, with_boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput, listing
from tercel_core.tasks.scarce_classes import note_scarce_classes


def name_classes(manifest: Manifest[Boxes], names: list[str] | None) -> Manifest[Boxes]:
    """Apply the spec's class list, which names numbered classes, or else orders and selects."""
    if names and are_numbered(manifest) and not set(names) & set(manifest.classes):
        manifest = renamed(manifest, {str(number): name for number, name in enumerate(names)})
    elif not names:
        # Beside classes with names, one that is only a number is past the data set's own list.
        strays = [] if are_numbered(manifest) or manifest.format == "voc" else manifest.classes
        unknown = _trailing_numbers(strays)
        names = [name for name in manifest.classes if name not in unknown]
    manifest = keep_classes(manifest, names, "Classes that the class list lacks")
    counts = box_counts(manifest.samples)
    return replace(manifest, classes=[n for n in names if counts[n]]).noting(
        "empty_classes",
        "Classes with no box are left out",
        [name for name in names if not counts[name]],
        "Add boxes to them if they are wanted.",
    )


def are_numbered(manifest: Manifest[Boxes]) -> bool:
    return all(name.isdecimal() for name in manifest.classes)


def renamed(manifest: Manifest[Boxes], names: dict[str, str]) -> Manifest[Boxes]:
    samples = [
        with_boxes(
            s, tuple(b._replace(label=names.get(b.label, b.label)) for b in s.target.boxes), False
        )
        for s in manifest.samples
    ]
    return replace(manifest, samples=samples, classes=[names.get(c, c) for c in manifest.classes])


def keep_classes(manifest: Manifest[Boxes], names: list[str], what: str) -> Manifest[Boxes]:
    counts = box_counts(manifest.samples)
    if not counts:
        raise InvalidInput("too_few_classes", "No image has a usable box. Check the annotations.")
    if not any(counts[name] for name in names):
        raise InvalidInput(
            "unknown_classes",
            f"None of the boxes' classes ({listing(counts)}) is one of {listing(names)}. Classes "
            "are matched by name; rename them, or add a classes.txt to numbered ones.",
        )
    others = [name for name in counts if name not in names]
    affected = [s.name for s in manifest.samples for box in s.target.boxes if box.label in others]
    samples = [
        with_boxes(s, tuple(box for box in s.target.boxes if box.label in names), False)
        for s in manifest.samples
    ]
    return _stratified(replace(manifest, samples=samples), counts).noting(
        "unknown_classes",
        f"{what} ({listing(others)}) have their boxes left out",
        affected,
        f"Classes are matched by name, to {listing(names)}.",
    )


def review_classes(manifest: Manifest[Boxes]) -> Manifest[Boxes]:
    if manifest.of("val") and not box_counts(manifest.of("val")):
        raise InvalidInput(
            "too_few_samples", "No validation image has a box, so nothing can be scored. Add some."
        )
    return note_scarce_classes(manifest, box_counts, "boxes")


def _trailing_numbers(classes: list[str]) -> list[str]:
    last_named = max((i for i, name in enumerate(classes) if not name.isdecimal()), default=-1)
    return [name for name in classes[last_named + 1 :] if int(name) > last_named]


def box_counts(samples: list[Sample[Boxes]]) -> Counter[str]:
    return Counter(box.label for s in samples for box in s.target.boxes if not box.ignored)


def _stratified(manifest: Manifest[Boxes], counts: Counter[str]) -> Manifest[Boxes]:
    """Each image counts as one of its rarest class, so that rare classes reach every split."""
    samples = [
        replace(s, stratum=min(box_counts([s]), key=lambda name: (counts[name], name), default=""))
        for s in manifest.samples
    ]
    return replace(manifest, samples=samples)


def balanced_draws(samples: list[Sample[Boxes]], strength: float) -> np.ndarray:
    """Images are drawn more often the fewer images show their rarest class."""
    shown = [{box.label for box in sample.target.boxes} for sample in samples]
    images_with = Counter(label for labels in shown for label in labels)
    commonest = max(images_with.values(), default=1)
    weights = np.array(
        [min((images_with[n] for n in labels), default=commonest) for labels in shown]
    )
    weights = weights.astype(float) ** -strength
    return np.asarray(weights / weights.mean())
