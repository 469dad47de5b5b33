"""Class folders at any depth, among folders for splits and parts in any order."""

from functools import cache

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.classes.class_folders import (
    EXPECTED,
    are_credible,
    folder_classes,
    names_a_table,
    read_class_folders,
    with_class_findings,
)
from tercel_core.data.readers.folder_names import part_words, split_of, splits_among
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec, Split

Folders = tuple[str, ...]


def claim_nested_folders(files: Inventory, spec: DatasetSpec) -> Claim | None:
    places = files.once(_places)
    paths = {path for path, _ in places.values() if path}
    classes = {path[-1] for path in paths}
    if names_a_table(spec) or len(classes) < 2:
        return None
    is_flat = all(len(path) == 1 for path in paths)
    if are_credible(files):
        # The same classes, but with folders for the splits inside each.
        by_top = read_class_folders(files).samples
        has_splits = any(split for _, split in places.values()) and by_top[0].split is None
        return Claim() if is_flat and has_splits and classes == set(folder_classes(files)) else None
    labelled = sum(bool(places[file.parts[:-1]][0]) for file in files.images)
    if 2 * labelled < len(files.images):
        return Claim(doubt="it leaves out most of the images")
    if not is_flat:
        return Claim(doubt="several levels of folders could be the classes")
    if any(part_words(folders[-1]) and path for folders, (path, _) in places.items() if folders):
        return Claim(doubt="these folders hold further parts, as a case's folder does")
    trained = {path for path, split in places.values() if split == "train"} & paths
    held_out = {path for path, split in places.values() if split in ("val", "test")} & paths
    if trained and held_out and not trained & held_out:
        return Claim(doubt="the splits have different folders")
    tops = set(folder_classes(files))
    return Claim(doubt="it leaves out some of the folders" if tops & classes else "")


def read_nested_folders(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[str]:
    places, samples, unlabelled = files.once(_places), [], []
    has_splits = any(split for path, split in places.values() if path)
    for file in files.images:
        path, split = places[file.parts[:-1]]
        if path and (split or not has_splits):
            samples.append(Sample(file.name, file.path, path[-1], split, stratum=path[-1]))
        else:
            unlabelled.append(file.name)
    if not samples:
        raise InvalidInput("no_classes", f"No image is in a class folder. {EXPECTED}")
    return with_class_findings("nested_folders", samples, unlabelled)


def _places(files: Inventory) -> dict[Folders, tuple[Folders, Split | None]]:
    """For each folder of images, the names on its path that may be classes, and its split."""
    folders = list(dict.fromkeys(file.parts[:-1] for file in files.images))
    named = cache(lambda above: splits_among({f[len(above)] for f in folders if _is_in(f, above)}))
    shared = set.intersection(*map(set, folders)) if folders[1:] else set()
    places = {}
    for path in folders:
        # Names such as "leaves_train" count as splits only at the top, beside their like.
        top = next((n for n, name in enumerate(path) if name not in shared), len(path))
        splits = named(path[:top])
        split = next(filter(None, (splits.get(name) or split_of(name) for name in path)), None)
        names = (n for n in path if not (n in shared or n in splits or part_words(n)))
        places[path] = tuple(dict.fromkeys(names)), split
    return places


def _is_in(path: Folders, above: Folders) -> bool:
    return len(path) > len(above) and path[: len(above)] == above


READER = Reader(
    "nested_folders",
    "a class for each innermost folder",
    ("classification",),
    claim_nested_folders,
    read_nested_folders,
    refines=("class_folders",),
)
