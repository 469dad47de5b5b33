"""Images or NIfTI volumes with a mask file each, in folders of their own or side by side."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import takewhile

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Reader
from tercel_core.data.scans import Stack
from tercel_core.data.walk import SPLIT_NAMES, File, split_named
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import Split

MASK_WORDS = {
    "mask", "masks", "label", "labels", "seg", "segs", "segmentation", "segmentations",
    "segmentationclass", "gt", "groundtruth", "annotation", "annotations", "ann", "trimaps",
}  # fmt: skip
IMAGE_WORDS = {
    "image", "images", "img", "imgs", "imaging", "jpegimages", "volume", "volumes", "scan", "scans",
    "photo", "photos", "frames", "raw", "input", "inputs", "dir",
}  # fmt: skip
DECATHLON_FOLDER = re.compile(r"(images|labels)(tr|ts|va)")
DECATHLON_SPLITS = {"tr": "train", "ts": "test", "va": "val"}
CHANNEL_SUFFIX = re.compile(r"_[0-9]{4}$")
SLICE_SUFFIX = re.compile(r"(.+?)[-_ ]?slice[-_ ]?[0-9]+", re.IGNORECASE)
EXPECTED = "Give each image a mask of the same name: images/1.png and masks/1.png, or 1_mask.png."


@dataclass(frozen=True)
class _Entry:
    """A file, with what its path says once the words for role and split are taken out."""

    file: File
    is_mask: bool
    split: Split | None
    place: tuple[str, ...]
    stem: str

    @property
    def bare_stem(self) -> tuple[str, ...]:
        return tuple(word for word in _words(self.stem) if word not in MASK_WORDS | IMAGE_WORDS)


Match = tuple[list[_Entry], _Entry]


def has_mask_pairs(files: list[File]) -> bool:
    entries = _entries(files)
    masks = sum(entry.is_mask for entry in entries)
    return 2 * len(_match(entries, loosely=False)) > min(masks, len(entries) - masks) > 0


def read_mask_folders(files: list[File]) -> Manifest[Pair]:
    entries = _entries(files)
    matches = _match(entries, loosely=False) or _match(entries, loosely=True)
    if not matches:
        raise InvalidInput("no_mask_pairs", f"No image has a mask. {EXPECTED}")
    has_splits = any(mask.split or images[0].split for images, mask in matches)
    samples = [_sample(images, mask, has_splits) for images, mask in matches]
    paired = {entry.file for images, mask in matches for entry in (*images, mask)}
    return Manifest("mask_folders", [], sorted(samples, key=lambda sample: sample.name)).noting(
        "unpaired_files",
        "Images with no mask, and masks with no image, are left out",
        [entry.file.name for entry in entries if entry.file not in paired],
        EXPECTED,
    )


def _sample(images: list[_Entry], mask: _Entry, has_splits: bool) -> Sample[Pair]:
    first = images[0]
    paths = tuple(image.file.path for image in images)
    pair = Pair(Stack(paths, "channels") if paths[1:] else paths[0], mask.file.path, mask.file.name)
    patient = SLICE_SUFFIX.match(first.stem)
    split = first.split or mask.split or ("train" if has_splits else None)
    return Sample(first.file.name, paths[0], pair, split, group=patient[1] if patient else None)


def _match(entries: list[_Entry], loosely: bool) -> list[Match]:
    """Pair by the whole name first, then by ever less of it. What is ambiguous stays unpaired."""
    rules: list[Callable[[_Entry], Hashable]] = [
        lambda e: e.stem,
        _without_channel,
        lambda e: e.bare_stem,
    ]
    matches, waiting = [], entries
    for rule in rules:
        groups: dict[Hashable, list[_Entry]] = defaultdict(list)
        for entry in waiting:
            groups[entry.split, () if loosely else entry.place, rule(entry)].append(entry)
        waiting = []
        for group in groups.values():
            images, masks = ([e for e in group if e.is_mask == role] for role in (False, True))
            are_channels = rule is _without_channel and len({e.stem for e in images}) == len(images)
            if (
                len(masks) == 1
                and images
                and (len(images) == 1 or (are_channels and _is_nifti(images[0])))
            ):
                matches.append((images, masks[0]))
            else:
                waiting += group
    return matches


def _without_channel(entry: _Entry) -> str:
    """nnU-Net names the channels of `case.nii.gz` `case_0000.nii.gz` and so on."""
    return entry.stem if entry.is_mask else CHANNEL_SUFFIX.sub("", entry.stem)


def _is_nifti(entry: _Entry) -> bool:
    return entry.file.name.lower().endswith((".nii", ".nii.gz"))


def _entries(files: list[File]) -> list[_Entry]:
    candidates = [file for file in files if not file.is_document]
    # Folders that hold everything say nothing of roles, even if one is called "road masks".
    levels = zip(*(file.parts[:-1] for file in candidates), strict=False)
    shared = len(
        list(takewhile(lambda names: len(set(names)) == 1 and not split_named(names[0]), levels))
    )
    return [_entry(file, file.parts[shared:-1]) for file in candidates]


def _entry(file: File, folders: tuple[str, ...]) -> _Entry:
    words = [word for folder in folders for word in _folder_words(folder)]
    stem = re.sub(r"(\.nii)?\.[^.]*$", "", file.parts[-1], flags=re.IGNORECASE)
    roles = [word in MASK_WORDS for word in words if word in MASK_WORDS | IMAGE_WORDS]
    is_mask = any(roles) or bool(MASK_WORDS & set(_words(stem)))
    split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)
    place = tuple(word for word in words if word not in MASK_WORDS | IMAGE_WORDS | set(SPLIT_NAMES))
    return _Entry(file, is_mask, split, place, stem)


def _folder_words(folder: str) -> list[str]:
    if match := DECATHLON_FOLDER.fullmatch(folder.lower()):
        return [match[1], DECATHLON_SPLITS[match[2]]]
    return _words(re.sub("(?i)ground[-_ ]truth", "groundtruth", folder))


def _words(name: str) -> list[str]:
    return re.findall(r"[0-9]+|[^\W0-9_]+", name.lower())


READER = Reader(
    "segmentation", ("mask_folders",), has_mask_pairs, lambda files, _: read_mask_folders(files)
)
