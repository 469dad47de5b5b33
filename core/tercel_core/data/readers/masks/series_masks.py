"""Finds each DICOM series' masks: one volume, or a file for each slice."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import takewhile

from tercel_core.data.readers.folder_names import IMAGE_WORDS, MASK_WORDS, words_of
from tercel_core.data.readers.masks.mask_folders import folder_words
from tercel_core.data.walk import SPLIT_NAMES, File, natural_order, split_named
from tercel_core.spec.dataset import Split

OF_MASKS = MASK_WORDS | {"ground"}
OF_ROLES = OF_MASKS | IMAGE_WORDS | {"dicom", "dicoms", "dcm", "anon", "series", *SPLIT_NAMES}
VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
# A DICOM file may have no extension, and a name of numbers and dots.
SUFFIX = re.compile(r"(\.(nii|dcm))?\.[a-z][a-z0-9]{1,3}$", re.IGNORECASE)
Words = tuple[str, ...]
# Whether a series matches its masks by name, has several slices, and lies at their very place.
Strength = tuple[bool, bool, bool]


@dataclass(frozen=True)
class Entry:
    """A file, with the words of its folders and its name that say neither role nor split."""

    file: File
    is_mask: bool
    split: Split | None
    place: Words
    stem: Words


@dataclass(frozen=True)
class Masks:
    volume: File | None = None
    # For each slice, in the series' order.
    slices: tuple[File | None, ...] = ()
    are_matched_by_order: bool = False

    @property
    def files(self) -> list[File]:
        return list(filter(None, (self.volume, *self.slices)))


def entries_of(files: list[File]) -> list[Entry]:
    levels = zip(*(file.parts[:-1] for file in files), strict=False)
    shared = len(list(takewhile(lambda n: len(set(n)) == 1 and not split_named(n[0]), levels)))
    return [_entry(file, file.parts[shared:-1]) for file in files]


def find_masks(series: list[list[Entry]], masks: list[Entry]) -> list[Masks]:
    """A mask's place must begin its series'. One that two series could have goes to neither."""
    volumes: dict[tuple[Split | None, Words], list[File]] = defaultdict(list)
    folders: dict[tuple[Split | None, Words], dict[Words, list[File]]] = {}
    for mask in masks:
        if mask.file.name.lower().endswith(VOLUME_SUFFIXES):
            names_a_case = not mask.place or _numbers(mask.stem) - _numbers(mask.place)
            volumes[mask.split, mask.place + mask.stem * bool(names_a_case)].append(mask.file)
        else:
            folder = folders.setdefault((mask.split, mask.place), {})
            folder.setdefault(mask.stem, []).append(mask.file)

    def candidate(slices: list[Entry]) -> tuple[Masks, Strength]:
        """The nearest masks, and how strong the claim to them is."""
        first = slices[0]
        words = first.place + first.stem
        for depth in range(len(words), -1, -1):
            for key in ((first.split, words[:depth]), (None, words[:depth])):
                fit = (len(slices) > 1, depth >= len(first.place))
                if len(volumes.get(key, ())) == 1:
                    return Masks(volumes[key][0]), (True, *fit)
                if found := _slice_masks(slices, folders.get(key, {})):
                    return found, (not found.are_matched_by_order, *fit)
        return Masks(), (False, False, False)

    claims = [candidate(slices) for slices in series]
    strengths: dict[File, Counter[Strength]] = defaultdict(Counter)
    for found, strength in claims:
        for file in found.files:
            strengths[file][strength] += 1
    return [
        found
        if all(max(strengths[f]) == strength and strengths[f][strength] == 1 for f in found.files)
        else Masks()
        for found, strength in claims
    ]


def _slice_masks(slices: list[Entry], folder: dict[Words, list[File]]) -> Masks | None:
    named = [found[0] if len(found := folder.get(s.stem, [])) == 1 else None for s in slices]
    is_count_equal = len(folder) == len(slices) > 1 and all(len(f) == 1 for f in folder.values())
    if any(named) or not is_count_equal:
        return Masks(slices=tuple(named)) if any(named) else None
    in_order = [
        sorted(files, key=lambda file: natural_order(file.name))
        for files in ([s.file for s in slices], [found[0] for found in folder.values()])
    ]
    masks = dict(zip(*in_order, strict=True))
    return Masks(slices=tuple(masks[s.file] for s in slices), are_matched_by_order=True)


def _entry(file: File, folders: Words) -> Entry:
    above = [word for folder in folders for word in folder_words(folder, False)]
    own = words_of(SUFFIX.sub("", file.parts[-1]))
    place, stem = (tuple(w for w in words if w not in OF_ROLES) for words in (above, own))
    split = next((SPLIT_NAMES[word] for word in above if word in SPLIT_NAMES), None)
    return Entry(file, not OF_MASKS.isdisjoint(above + own), split, place, stem)


def _numbers(words: Words) -> set[str]:
    return {word for word in words if word.isdecimal()}
