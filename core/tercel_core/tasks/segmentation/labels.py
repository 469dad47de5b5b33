"""Which mask value is which class, what the classes are called, and what is wrong with them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from tercel_core.data.decoding.mask_images import value_of
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import (
    IGNORE,
    VOC_VOID,
    Census,
    MaskCoding,
    are_object_numbers,
    infer_coding,
)
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import SPLITS
from tercel_core.tasks.segmentation.survey import Truth

# Where more of the masks than this pass the class list, it is the list that is wrong.
MOST_PAST_THE_LIST = 0.2
# Stands in a coding for a class that no pixel may have.
NO_CODE = -1


def label(
    manifest: Manifest[Truth],
    names: list[str] | None,
    coding: MaskCoding | None,
    ignored: int | None = None,
) -> Manifest[Truth]:
    """`ignored` is a value that the data set itself marks as no class."""
    if not (coding or names):
        manifest = _note_numbered(manifest)
    coding = coding or infer_coding(total_census(manifest), len(names) if names else None)
    if names and len(names) != len(coding.codes):
        raise InvalidInput(
            "class_count_differs",
            f"There are {len(names)} class names for {len(coding.codes)} mask values "
            f"({listing(map(value_of, coding.codes), 12)}). Name each, the background first, or "
            "give the classes' values in dataset.mask_values.",
        )
    if names and coding.is_indices:
        manifest = _without_labels_past(manifest, len(names), ignored)
    names = names or ["background", *(f"class_{n}" for n in range(1, len(coding.codes)))]
    samples = [replace(s, target=replace(s.target, coding=coding)) for s in manifest.samples]
    strays = {s.target.pair.mask_name: set(_stray_codes(s.target)) - {ignored} for s in samples}
    values = sorted({code for codes in strays.values() for code in codes})
    manifest = replace(manifest, classes=names, mask_codes=coding.codes)
    return replace(manifest, samples=_stratified(samples)).noting(
        "stray_mask_values",
        f"Masks have pixels of no class ({listing(map(value_of, values))}), which are ignored",
        [name for name, codes in strays.items() if codes],
        "Save masks without smoothing; or, if these are classes, set dataset.mask_values.",
    )


def total_census(manifest: Manifest[Truth]) -> Census:
    return Census.total([sample.target.facts.census for sample in manifest.samples])


def class_pixels(truth: Truth) -> Counter[int]:
    """The number of pixels of each class, with ignored ones under IGNORE."""
    counts: Counter[int] = Counter()
    for index, pixels in zip(
        _classes_of_codes(truth), truth.facts.census.pixels.values(), strict=True
    ):
        counts[index] += pixels
    return counts


def require_foreground(manifest: Manifest[Truth]) -> Manifest[Truth]:
    if not any(_foreground(sample) for sample in manifest.samples):
        raise InvalidInput(
            "too_few_classes",
            "The masks hold only background. Check their export, or set dataset.mask_values.",
        )
    return manifest


def keep_known(manifest: Manifest[Truth], known: list[str]) -> Manifest[Truth]:
    """Turn the pixels of classes that a model lacks into ignored ones."""
    unknown = [name for name in manifest.classes[1:] if name not in known]
    if len(unknown) == len(manifest.classes) - 1:
        raise InvalidInput(
            "unknown_classes",
            f"None of the data set's classes ({listing(unknown)}) is one of the model's "
            f"({listing(known[1:])}). Classes are matched by name; rename them in dataset.json.",
        )
    codes = zip(manifest.mask_codes, manifest.classes, strict=True)
    coding = MaskCoding(tuple(NO_CODE if name in unknown else code for code, name in codes))
    samples = [replace(s, target=replace(s.target, coding=coding)) for s in manifest.samples]
    return replace(manifest, samples=samples, mask_codes=coding.codes).noting(
        "unknown_classes",
        "Classes that the model lacks are ignored",
        unknown,
        f"Classes are matched by name, to {listing(known)}.",
    )


def review_classes(manifest: Manifest[Truth]) -> Manifest[Truth]:
    present = {(s.split, index) for s in manifest.samples for index in _foreground(s)}
    splits = [split for split in SPLITS if manifest.of(split)]
    return manifest.noting(
        "class_missing_from_split",
        "Classes are absent from a split",
        [
            f"{name} in {split}"
            for index, name in enumerate(manifest.classes[1:], 1)
            for split in splits
            if (split, index) not in present
        ],
        "They cannot be learnt or scored there; add masks that have them.",
    )


def masks_by_class(samples: list[Sample[Truth]], classes: list[str]) -> Counter[str]:
    present = (set(class_pixels(sample.target)) - {IGNORE} for sample in samples)
    return Counter(classes[index] for indices in present for index in indices)


def _note_numbered(manifest: Manifest[Truth]) -> Manifest[Truth]:
    values = [set(sample.target.facts.census.pixels) for sample in manifest.samples]
    return manifest.noting(
        "numbered_objects",
        "Mask values are read as classes, but seem to count objects",
        [s.target.pair.mask_name for s in manifest.samples] if are_object_numbers(values) else [],
        "If they do, give each class one value, or set dataset.format to 'numbered_masks'.",
    )


def _foreground(sample: Sample[Truth]) -> set[int]:
    return set(class_pixels(sample.target)) - {0, IGNORE}


def _stratified(samples: list[Sample[Truth]]) -> list[Sample[Truth]]:
    """Each sample counts as one of its rarest class, so that rare classes reach every split."""
    present = [_foreground(sample) for sample in samples]
    masks_with = Counter(index for indices in present for index in indices)
    rarest = (min(indices, key=lambda i: (masks_with[i], i), default=0) for indices in present)
    return [replace(s, stratum=str(index)) for s, index in zip(samples, rarest, strict=True)]


def _classes_of_codes(truth: Truth) -> list[int]:
    census = truth.facts.census
    return list(
        truth.coding.classes_of(np.array(list(census.pixels)), "lossy" in census.storages).tolist()
    )


def _stray_codes(truth: Truth) -> list[int]:
    meant_to_be_ignored = IGNORE if truth.coding.is_indices else VOC_VOID
    coded = zip(truth.facts.census.pixels, _classes_of_codes(truth), strict=True)
    return [code for code, index in coded if index == IGNORE and code != meant_to_be_ignored]


def _without_labels_past(
    manifest: Manifest[Truth], count: int, ignored: int | None
) -> Manifest[Truth]:
    def past(sample: Sample[Truth]) -> set[int]:
        return {c for c in sample.target.facts.census.pixels if c >= count} - {IGNORE, ignored}

    wrong = [sample.target.pair.mask_name for sample in manifest.samples if past(sample)]
    values = listing(map(value_of, sorted(set().union(*map(past, manifest.samples)))))
    what = f"Masks hold labels ({values}) past the list of {count} classes"
    remedy = "Correct them, or name every class in `classes`, the background first."
    if len(wrong) > MOST_PAST_THE_LIST * len(manifest.samples):
        raise InvalidInput("labels_past_classes", f"{what}: {listing(wrong)}. {remedy}")
    kept = replace(manifest, samples=[sample for sample in manifest.samples if not past(sample)])
    return kept.noting("labels_past_classes", f"{what}, and are left out", wrong, remedy)
