"""Masks that no name calls masks, such as 1.png beside 1.jpg. They are known by their pixels."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import lru_cache

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.folder_names import split_of
from tercel_core.data.readers.image_index import stem_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.masks.looks import codes_of, look_like_masks
from tercel_core.data.readers.masks.mask_folders import named_as_masks, paired_masks
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import File, split_in
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec, Split

EXPECTED = "Give each photo a mask of the same name, as in 1.jpg and 1.png."
OPENED_SERIES = 16
TAIL = re.compile(r"(?<=[0-9_. -])[^\W0-9_]+[0-9]?$")
# What a photo and its mask have in common, from the most to the least.
KEYS: list[Callable[[File], Hashable]] = [
    lambda file: (file.parts[:-1], stem_of(file.parts[-1])),
    lambda file: (file.parts[:-1], _stem(file)),
    lambda file: (file.parts[:-2], _stem(file)),
    lambda file: (split_in(file.parts[:-1]), file.parts[-2:-1], _stem(file)),
    lambda file: (split_in(file.parts[:-1]), _stem(file)),
    lambda file: (split_in(file.parts[:-1]), *re.findall("[0-9]+", file.parts[-1])),
    lambda file: file.parts[:-1],
]


def claim_mask_twins(files: Inventory, spec: DatasetSpec) -> Claim | None:
    if paired_masks(files) or not (pairs := files.once(_pairs)):
        return None
    are_beside = all(KEYS[0](image) == KEYS[0](mask) for image, mask in pairs.items())
    are_named = set(pairs.values()) == set(named_as_masks(files))
    doubt = "" if are_beside or are_named else "only their pixels say that these are masks"
    return Claim(list(pairs.values()), doubt=doubt)


def read_mask_twins(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[Pair]:
    if not (pairs := files.once(_pairs)):
        raise InvalidInput("no_mask_pairs", f"No image has a mask. {EXPECTED}")
    splits = {image: split_in(image.parts[:-1]) for image in pairs}
    default: Split | None = "train" if any(splits.values()) else None
    samples = [
        Sample(i.name, i.path, Pair(i.path, mask.path, mask.name), splits[i] or default)
        for i, mask in sorted(pairs.items(), key=lambda pair: pair[0].name)
    ]
    paired = {*pairs, *pairs.values()}
    return Manifest("mask_twins", [], samples).noting(
        "unpaired_files",
        "Images with no mask, and masks with no image, are left out",
        [file.name for file in files.images if file not in paired],
        EXPECTED,
    )


def _pairs(files: Inventory) -> dict[File, File]:
    """Each photo's mask. Masks differ from photos in their suffix, name or folder."""
    ways: list[Callable[[File], Hashable]] = [
        lambda file: file.suffix,
        lambda file: (file.suffix, _tail(file)),
        lambda file: (file.suffix, _folder(file.parts[-2:-1])),
        lambda file: (file.suffix, _folder(file.parts[-3:-2])),
        lambda file: (file.suffix, file.parts[-1][:3].rstrip("0123456789")),
    ]
    tried = set()
    for way in ways:
        series = defaultdict(list)
        for file in files.pictures:
            series[way(file)].append(file)
        largest = sorted(series.values(), key=len, reverse=True)[:OPENED_SERIES]
        largest = [some for some in largest if 20 * len(some) > len(files.pictures)]
        if (parting := tuple((some[0], len(some)) for some in largest)) in tried or not largest[1:]:
            continue
        tried.add(parting)
        masks = [file for some in largest if look_like_masks(some) for file in some]
        photos = sorted(set(files.pictures) - set(masks), key=lambda f: f.parts) if masks else []
        if pairs := _matched(photos, masks):
            return pairs
    return {}


def _matched(photos: list[File], masks: list[File]) -> dict[File, File]:
    for key in KEYS:
        groups: dict[Hashable, tuple[list[File], list[File]]] = defaultdict(lambda: ([], []))
        for role, some in enumerate((photos, masks)):
            for file in some:
                groups[key(file)][role].append(file)
        pairs = {own[0]: theirs[0] for own, theirs in groups.values() if len(own) == 1 and theirs}
        if 2 * len(pairs) > min(len(photos), len(masks)) > 1 and _fit(*next(iter(pairs.items()))):
            return pairs
    return {}


def _fit(photo: File, mask: File) -> bool:
    first, second = codes_of(photo), codes_of(mask)
    return first is None or second is None or first.shape == second.shape


def _tail(file: File) -> str:
    return match[0] if (match := TAIL.search(stem_of(file.parts[-1]))) else ""


def _stem(file: File) -> str:
    return stem_of(file.parts[-1]).removesuffix(_tail(file)).rstrip("_.- ")


@lru_cache(maxsize=4096)
def _folder(parts: tuple[str, ...]) -> str:
    return "" if not parts or split_of(parts[0]) else re.sub("[0-9]+", "", parts[0]) or parts[0]


READER = Reader(
    "mask_twins",
    "masks that are named like their photos",
    ("segmentation",),
    claim_mask_twins,
    read_mask_twins,
    refines=("mask_folders",),
)
