"""Several folders that each have a mask for the same images, of which the spec must choose one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import product

import numpy as np

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.folder_names import IMAGE_WORDS, MASK_WORDS, spaced, words_of
from tercel_core.data.readers.inventory import Inventory, spread
from tercel_core.data.readers.masks.looks import OPENED_FILES, codes_of, look_like_masks
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim
from tercel_core.data.walk import File, split_in, split_named
from tercel_core.errors import InvalidInput, did_you_mean, listing

# A folder with a smaller share of the files cannot hold a mask for most images.
SMALLEST_SHARE = 0.05
# Such folders number the objects that the masks beside them give classes.
OBJECT_WORDS = {"object", "objects", "instance", "instances", "inst"}
# What an image and its mask may have in common, from the most to the least.
NAMES: list[Callable[[str], Hashable]] = [
    lambda stem: stem,
    lambda stem: tuple(word for word in words_of(stem) if word not in MASK_WORDS | IMAGE_WORDS),
    lambda stem: next(iter(re.findall("[0-9]+", stem)), stem),
]
PLACES: list[Callable[[File], Hashable]] = [
    lambda file: file.parts[:-2],
    lambda file: (split_in(file.parts[:-1]), file.parts[-2:-1]),
    lambda file: split_in(file.parts[:-1]),
]


def with_rivals(claim: Claim, files: Inventory) -> Claim:
    if not (names := files.once(_rivals)):
        return claim
    question = (
        f"Several folders hold masks for the same images: {listing(map(repr, names))}. Set "
        "dataset.mask_folder to the one that is to be learnt."
    )
    return replace(claim, question=question)


def is_named_for_objects(folder: str) -> bool:
    return not OBJECT_WORDS.isdisjoint(words_of(spaced(folder)))


def read_chosen_folder(files: Inventory, name: str) -> Manifest[Pair]:
    folders = files.once(_folders)
    if not (masks := folders.get(name)):
        raise InvalidInput(
            "no_mask_pairs",
            f"dataset.mask_folder: no folder called {name!r} has images. Give the name of the "
            f"masks' folder, without the folders above it.{did_you_mean(name, folders)}",
        )
    images = _beside(files, [name, *files.once(_mask_folders)])
    remedy = "Give each mask its image's name, or a name with the same first number."
    if not (pairs := _pairs(images, masks)):
        raise InvalidInput("no_mask_pairs", f"No image has a mask in {name!r}. {remedy}")
    splits = {image: split_in(image.parts[:-1]) for image in pairs}
    has_splits = any(splits.values())
    samples = [
        Sample(
            image.name,
            image.path,
            Pair(image.path, mask.path, mask.name),
            splits[image] or ("train" if has_splits else None),
        )
        for image, mask in pairs.items()
    ]
    paired = {*pairs, *pairs.values()}
    return Manifest("mask_folders", [], sorted(samples, key=lambda sample: sample.name)).noting(
        "unpaired_files",
        "Images with no mask, and masks with no image, are left out",
        [file.name for file in (*images, *masks) if file not in paired],
        remedy,
    )


def _folders(files: Inventory) -> dict[str, list[File]]:
    """By a folder's name, at whatever depth: train/masks and test/masks are one."""
    inside = defaultdict(list)
    for file in files.images:
        for name in dict.fromkeys(file.parts[:-1]):
            inside[name].append(file)
    return dict(inside)


def _mask_folders(files: Inventory) -> list[str]:
    """Those that are named as masks or look so. Drawn images may look so too."""
    total, found = len(files.images), []
    for name, inside in files.once(_folders).items():
        words = set(words_of(spaced(name)))
        if not SMALLEST_SHARE * total < len(inside) < total or split_named(name):
            continue
        if words & MASK_WORDS or (not words & IMAGE_WORDS and look_like_masks(inside)):
            found.append(name)
    return found


def _beside(files: Inventory, names: list[str]) -> list[File]:
    return [file for file in files.images if set(names).isdisjoint(file.parts[:-1])]


def _rivals(files: Inventory) -> list[str]:
    folders, names = files.once(_folders), files.once(_mask_folders)
    if not names[1:]:
        return []
    images, found = _beside(files, names), dict[str, dict[File, File]]()
    for name in names:
        if not is_named_for_objects(name):
            pairs = _pairs(images, folders[name])
            is_new = 2 * len(pairs) > len(images) and not any(
                _agree(pairs, others) for others in found.values()
            )
            if is_new and look_like_masks(folders[name]):
                found[name] = pairs
    return sorted(found) if len(found) > 1 else []


def _pairs(images: list[File], masks: list[File]) -> dict[File, File]:
    """By the strictest of the rules that pair the most."""
    best: dict[File, File] = {}
    for name, place in product(NAMES, PLACES):
        keys = {file: (place(file), name(_stem(file))) for file in (*images, *masks)}
        counts = Counter(keys.values())
        by_key = {keys[mask]: mask for mask in masks if counts[keys[mask]] == 2}
        pairs = {image: by_key[keys[image]] for image in images if keys[image] in by_key}
        if len(pairs) == min(len(images), len(masks)):
            return pairs
        best = max(best, pairs, key=len)
    return best


def _stem(file: File) -> str:
    return re.sub(r"(\.nii)?\.[^.]*$", "", file.parts[-1].lower())


def _agree(first: dict[File, File], second: dict[File, File]) -> bool:
    """Whether they show the same regions, as a coloured copy of the masks does."""
    for image in spread([image for image in first if image in second], OPENED_FILES):
        ours, theirs = codes_of(first[image]), codes_of(second[image])
        if ours is None or theirs is None:
            continue
        if not np.array_equal(np.diff(ours) != 0, np.diff(theirs) != 0):
            return False
    return True
