"""Good parts to train on, and faulty ones to test on: MVTec's layout, or plain folders."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.folder_names import part_words, spaced, words_of
from tercel_core.data.readers.image_index import stem_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.masks.mask_folders import named_as_masks
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import File, natural_order, split_in, split_named
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec, Split

GOOD = "good"
NORMAL_WORDS = {GOOD, "ok", "normal", "nominal", "pass", "healthy", "free", "intact", "functional"}
NEGATIONS = {"not", "non", "no", "un"}
FAULT_WORDS = {"defect", "defects", "defective", "fault", "faulty", "anomaly", "anomalous"}


@dataclass(frozen=True)
class Part:
    """An anomaly sample's target. The first of a manifest's classes is the good kind."""

    kind: str
    mask: Path | None = None


def claim_anomaly_folders(files: Inventory, _: DatasetSpec) -> Claim | None:
    kinds = defaultdict(set)
    for file in files.images:
        if (
            file.parts[2:]
            and (split := split_named(file.parts[-3]))
            and not part_words(file.parts[-2])
        ):
            kinds[split == "train"].add(file.parts[-2])
    if len(kinds[True]) != 1 or not kinds[False] - kinds[True]:
        return None
    return Claim(named_as_masks(files)) if is_good(kinds[True].pop()) else None


def read_anomaly_folders(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[Part]:
    masks = dict.fromkeys(named_as_masks(files))
    images = [file for file in files.images if file not in masks]
    if not images:
        raise InvalidInput("empty_dataset", "The folder holds no images of parts. Check its path.")
    splits = {file: split_in(file.parts[:-1]) for file in images}
    kinds = {file: _kind(file) for file in images}
    good = _good_kinds(kinds, splits)
    first, by_key = next(iter(good), "") or GOOD, {_key(mask): mask for mask in masks}
    # What lies loose beside folders of kinds, or in a held-out split, may be either.
    loose = {f for f in images if not kinds[f] and ("" not in good or splits[f] in ("val", "test"))}
    samples, used = [], set()
    for file in (file for file in images if file not in loose):
        kind, split = kinds[file], splits[file] or ("train" if any(splits.values()) else None)
        used.add(mask := by_key.get(_key(file)))
        part = Part(first) if kind in good else Part(kind, mask.path if mask else None)
        samples.append(Sample(file.name, file.path, part, split, stratum=part.kind))
    if not samples:
        raise InvalidInput("no_classes", "Put good parts in train/good, and others in test/KIND.")
    faults = sorted({sample.target.kind for sample in samples} - {first}, key=natural_order)
    products = {"/".join(f.parts[:-3]) for f in images if splits[f] and f.parts[3:]}
    return (
        Manifest("anomaly_folders", [first, *faults], samples)
        .noting(
            "unlabelled_files",
            "Images that no folder calls good or faulty are left out",
            [file.name for file in images if file in loose],
            f"Move them into a folder named {first}, or one that is named after their fault.",
        )
        .noting(
            "unpaired_files",
            "Masks that belong to no image are not used",
            [mask.name for mask in masks if mask not in used],
            "Name the mask of test/crack/1.png ground_truth/crack/1_mask.png.",
        )
        .noting(
            "several_products",
            "Several products are read as one, and share a threshold",
            sorted(products) if len(products) > 1 else [],
            "A model for each folder does better.",
        )
    )


def is_good(folder: str) -> bool:
    """So are "defect_free" and "no defect", and "not good" is not."""
    words = set(words_of(spaced(folder)))
    return bool(words & FAULT_WORDS if words & NEGATIONS else words & NORMAL_WORDS)


def _kind(file: File) -> str:
    """The innermost folder that is no split and no part of a data set, within any split."""
    for folder in reversed(file.parts[:-1]):
        if split_named(folder):
            break
        if not part_words(folder):
            return folder
    return ""


def _good_kinds(kinds: dict[File, str], splits: dict[File, Split | None]) -> list[str]:
    """By their names, or else the only one that can be trained on."""
    names = sorted(set(kinds.values()), key=natural_order)
    trained = {kind for file, kind in kinds.items() if splits[file] in ("train", None)}
    if good := [name for name in names if is_good(name)]:
        return good + [""] * (trained == {""})
    if len(trained) > 1:
        raise InvalidInput(
            "ambiguous_layout",
            f"None of the folders ({listing(sorted(trained - {''}))}) is named as that of good "
            f"parts. Call it {GOOD}, or give its path alone.",
        )
    return list(trained)


def _key(file: File) -> tuple[str, ...]:
    folders = (name for name in file.parts[:-1] if not part_words(name))
    return *folders, stem_of(file.parts[-1]).removesuffix("_mask").removesuffix("_gt")


READER = Reader(
    "anomaly_folders",
    "one kind of image to train on, and others only to test on",
    ("anomaly",),
    claim_anomaly_folders,
    read_anomaly_folders,
    refines=("class_folders", "nested_folders", "mask_folders", "object_masks", "mask_twins"),
)
