"""The class list of a classification data set, and what is wrong with it."""

from collections import Counter
from dataclasses import replace

from tercel_core.data.check import copies_that_differ
from tercel_core.data.manifest import Manifest
from tercel_core.data.walk import natural_order
from tercel_core.errors import InvalidInput, listing
from tercel_core.tasks.scarce_classes import note_scarce_classes


def name_classes(manifest: Manifest[str], names: list[str] | None) -> Manifest[str]:
    """Apply the spec's class list: it orders or selects folders, or names numbered ones."""
    if names is None:
        return manifest
    missing = [name for name in names if name not in manifest.classes]
    if not missing:
        kept = keep_classes(manifest, names, "classes_not_listed", "Classes that the spec omits")
        return replace(kept, classes=names)
    if len(names) != len(manifest.classes) or not all(c.isdecimal() for c in manifest.classes):
        raise InvalidInput(
            "unknown_classes",
            f"classes: there is no folder for {listing(missing)}. List the folders' names "
            f"({listing(manifest.classes)}), or one name for each numbered folder.",
        )
    renamed = dict(zip(manifest.classes, names, strict=True))
    samples = [replace(sample, target=renamed[sample.target]) for sample in manifest.samples]
    return replace(manifest, classes=names, samples=samples)


def keep_classes(manifest: Manifest[str], names: list[str], code: str, what: str) -> Manifest[str]:
    kept = [sample for sample in manifest.samples if sample.target in names]
    others = [name for name in manifest.classes if name not in names]
    if not kept:
        raise InvalidInput(
            "unknown_classes",
            f"None of the data set's classes ({listing(others)}) is one of the model's "
            f"({listing(names)}). Classes are matched by name; rename the folders.",
        )
    left_out = len(manifest.samples) - len(kept)
    return replace(manifest, samples=kept).noting(
        code,
        f"{what} are left out, with their {left_out} images",
        others,
        f"Classes are matched by name, to {listing(names)}.",
    )


def require_two_classes(manifest: Manifest[str]) -> Manifest[str]:
    """Drop classes that have no readable image, and refuse what then cannot be classified."""
    present = {sample.target for sample in manifest.samples}
    if len(present) < 2:
        raise InvalidInput(
            "too_few_classes",
            f"There are readable images of only one class, '{present.pop()}'. A classifier needs "
            "at least two, each in a folder of its own.",
        )
    return replace(manifest, classes=[c for c in manifest.classes if c in present]).noting(
        "empty_classes",
        "Classes with no readable image are left out",
        [name for name in manifest.classes if name not in present],
        "Add images to them.",
    )


def review_classes(manifest: Manifest[str]) -> Manifest[str]:
    manifest = manifest.noting(
        "conflicting_labels",
        "The same image is in more than one class",
        copies_that_differ(manifest, lambda sample: sample.target),
        "Remove the wrong copies.",
    )
    classes = sorted(manifest.classes, key=natural_order)
    return note_scarce_classes(
        manifest, lambda part: Counter(s.target for s in part), "images", classes
    )
