"""One folder for each class, with or without split folders above them."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.classes.paired_folders import note_paired_folders
from tercel_core.data.readers.folder_names import part_words, unlike_classes
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import File, natural_order, split_named
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec

FEW_FOLDERS = 6
EXPECTED = (
    "Put each class's images in a folder named after it, as in leaves/healthy/1.jpg, or list their "
    "classes in a table, which dataset.table can name. If there are masks or boxes, set task."
)


def claim_class_folders(files: Inventory, spec: DatasetSpec) -> Claim | None:
    if names_a_table(spec) or not (classes := folder_classes(files)):
        return None
    return Claim(doubt=doubt_about(classes) or _doubt_from_files(read_class_folders(files)))


def _doubt_from_files(manifest: Manifest[str]) -> str:
    sides = {(sample.split == "train", sample.target) for sample in manifest.samples}
    if len(sides) == len(manifest.classes) > 2 and len({side for side, _ in sides}) > 1:
        return "no folder is in both the training split and another"
    if len(manifest.classes) < FEW_FOLDERS:
        return ""
    names = {sample.path.name for sample in manifest.samples}
    if len(manifest.samples) < 1.5 * len(manifest.classes):
        return "most folders have one image, as a case's folder would"
    if len(names) <= FEW_FOLDERS and not any(re.search("[0-9]", name) for name in names):
        return f"each folder has the same few files ({listing(sorted(names))}), as a case's would"
    return ""


def names_a_table(spec: DatasetSpec) -> bool:
    return bool(spec.table or spec.label_column or spec.image_column)


def doubt_about(classes: list[str]) -> str:
    if odd := unlike_classes(classes) if classes[1:] else []:
        return f"these are named like splits or parts of a data set: {listing(odd)}"
    return ""


def folder_classes(files: Inventory) -> list[str]:
    manifest = files.once(by_folders)
    return manifest.classes if manifest else []


def are_credible(files: Inventory) -> bool:
    classes = folder_classes(files)
    return len(classes) > 1 and not doubt_about(classes)


def read_class_folders(files: list[File]) -> Manifest[str]:
    files = Inventory.of(files)
    if not files.images:
        raise InvalidInput("empty_dataset", f"The folder holds no images. {EXPECTED}")
    if not (manifest := files.once(by_folders)):
        raise InvalidInput(
            "no_classes",
            f"The images, such as {files.images[0].name}, are in no class folder. {EXPECTED}",
        )
    return manifest


def by_folders(files: Inventory) -> Manifest[str] | None:
    images = files.images
    top = _wrapping_depth(images)
    has_splits = any(_is_in_split_folder(file, top) for file in images)
    class_depth = top + has_splits
    samples, unlabelled, inner = [], [], Counter[tuple[str, ...]]()
    for file in images:
        if len(file.parts) < class_depth + 2 or (has_splits and not _is_in_split_folder(file, top)):
            unlabelled.append(file.name)
        else:
            label = file.parts[class_depth]
            split = split_named(file.parts[top]) if has_splits else None
            samples.append(Sample(file.name, file.path, label, split, stratum=label))
            inner[file.parts[class_depth:-1]] += 1
    if not samples:
        return None
    return with_class_findings("class_folders", samples, unlabelled).noting(
        "nested_folders",
        "Class folders hold further folders, whose names are not used",
        _subfolders(inner),
        "If those are the classes, set dataset.format to 'nested_folders'.",
    )


def with_class_findings(
    format: str, samples: list[Sample[str]], unlabelled: list[str]
) -> Manifest[str]:
    classes = sorted({sample.target for sample in samples}, key=natural_order)
    return Manifest(format, classes, samples).noting(
        "unlabelled_files",
        "Files outside the class folders are left out",
        unlabelled,
        "Move each into its class's folder.",
    )


def _subfolders(folders: Counter[tuple[str, ...]]) -> list[str]:
    """Where each class has just one, such as `images`, they cannot be other classes."""
    named = {tuple(name for name in path if not part_words(name)) for path in folders}
    deeper = sorted(path for path in named if path[1:] and path[-1] != path[0])
    return ["/".join(path) for path in deeper] if deeper[1:] else []


def _wrapping_depth(images: list[File]) -> int:
    """How many folders merely wrap the data set, as unpacking an archive leaves them."""
    depth = 0
    while True:
        nested = [file for file in images if len(file.parts) > depth + 1]
        folders = {file.parts[depth] for file in nested}
        if len(folders) != 1 or split_named(folders.pop()):
            return depth
        if not any(len(file.parts) > depth + 2 for file in nested):
            return depth
        depth += 1


def _is_in_split_folder(file: File, depth: int) -> bool:
    # A folder named "train" that holds images directly is a class of vehicles, or unlabelled.
    return len(file.parts) > depth + 2 and split_named(file.parts[depth]) is not None


def _read(files: Inventory, _: DatasetSpec, task: str) -> Manifest[Any]:
    manifest: Manifest[Any] = note_paired_folders(read_class_folders(files))
    if task == "classification":
        return manifest
    return replace(manifest, samples=[replace(s, target=(s.target,)) for s in manifest.samples])


READER = Reader(
    "class_folders",
    "a folder for each class",
    ("classification", "multi_label"),
    claim_class_folders,
    _read,
)
