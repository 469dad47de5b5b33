"""The class list of a detection data set, and what is wrong with it."""

from collections import Counter
from dataclasses import replace

from tercel_core.context import Workspace
from tercel_core.data.boxes import Boxes, fit_to_images, with_boxes
from tercel_core.data.check import check_images, digest_of
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput, TercelError, listing
from tercel_core.files import fingerprint
from tercel_core.hardware import cpu_count
from tercel_core.parallel import map_ahead
from tercel_core.spec.dataset import SPLITS

FEW_TRAINING_BOXES = 10


def checked(listed: Manifest[Boxes], context: Workspace) -> Manifest[Boxes]:
    manifest = fit_to_images(check_images(listed, context))
    threads = cpu_count() if any(sample.target.clean for sample in manifest.samples) else 0
    results = map_ahead(_with_checked_partner, manifest.samples, threads)
    samples = list(context.track("checking", results, len(manifest.samples)))
    pairs = zip(manifest.samples, samples, strict=True)
    return replace(manifest, samples=samples).noting(
        "unusable_clean_files",
        "Images whose clean partners are unreadable or of another size teach detection only",
        [old.name for old, new in pairs if old.target.clean and not new.target.clean],
        "Export each pair at one size.",
    )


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
    return _stratified(replace(manifest, classes=[n for n in names if counts[n]]), counts).noting(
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
    return replace(manifest, samples=samples).noting(
        "unknown_classes",
        f"{what} ({listing(others)}) have their boxes left out",
        affected,
        f"Classes are matched by name, to {listing(names)}.",
    )


def review_classes(manifest: Manifest[Boxes]) -> Manifest[Boxes]:
    counts = {split: box_counts(manifest.of(split)) for split in SPLITS if manifest.of(split)}
    if "val" in counts and not counts["val"]:
        raise InvalidInput(
            "too_few_samples", "No validation image has a box, so nothing can be scored. Add some."
        )
    return manifest.noting(
        "rare_classes",
        f"Classes have fewer than {FEW_TRAINING_BOXES} training boxes",
        [c for c in manifest.classes if counts.get("train", Counter())[c] < FEW_TRAINING_BOXES],
        "Their scores mean little; add images.",
    ).noting(
        "class_missing_from_split",
        "Classes are absent from a split",
        [f"{c} in {split}" for c in manifest.classes for split in counts if not counts[split][c]],
        "They cannot be learnt or scored there; add images.",
    )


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


def _with_checked_partner(sample: Sample[Boxes]) -> Sample[Boxes]:
    clean, digest = sample.target.clean, None
    try:
        if clean:
            digest, picture = digest_of(clean), read_picture(clean, at_least=1)
            clean = clean if (picture.height, picture.width) == sample.shape else None
    except TercelError:
        clean = None
    target_digest = fingerprint([sample.target.boxes, clean and digest])
    return replace(sample, target=replace(sample.target, clean=clean), target_digest=target_digest)
