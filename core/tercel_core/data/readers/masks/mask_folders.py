"""Images or NIfTI volumes with a mask file each, in folders of their own or side by side."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from tercel_core.data.decoding.cases import Stack
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.dataset_json import legend_files
from tercel_core.data.readers.folder_names import IMAGE_WORDS, MASK_WORDS, spaced, words_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.masks.looks import look_like_masks
from tercel_core.data.readers.masks.rival_folders import read_chosen_folder, with_rivals
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import SPLIT_NAMES, File, split_named
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec, Split

DECATHLON_FOLDER = re.compile(r"(images|labels)(tr|ts|va)")
DECATHLON_SPLITS = {"tr": "train", "ts": "test", "va": "val"}
CHANNEL_SUFFIX = re.compile(r"_[0-9]{4}$")
SLICE_SUFFIX = re.compile(r"(.+?)[-_ ]?slice[-_ ]?[0-9]+", re.IGNORECASE)
MASK_WORD = re.compile("mask|label|seg|gt|truth|ann|trimaps")
# Whether camel case parts a folder's words, and what an image and its mask must have in common.
WAYS = (
    (False, ("split", "place")),
    (True, ("split", "place")),
    (False, ("split",)),
    (True, ("split",)),
    (True, ("place",)),
)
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
        return tuple(word for word in words_of(self.stem) if word not in MASK_WORDS | IMAGE_WORDS)


Match = tuple[list[_Entry], _Entry]


def claim_mask_folders(files: Inventory, spec: DatasetSpec) -> Claim | None:
    if spec.mask_folder:  # The other folders of masks are left out on purpose.
        return Claim([*files.images, *legend_files(files)])
    if claim := paired_masks(files):
        return with_rivals(claim, files)
    entries = files.once(_pairing)[0]
    doubt = "most of the masks fit no one image by name"
    claim = Claim(named_as_masks(files), doubt=doubt)
    return with_rivals(claim, files) if _look_so(entries) else None


def paired_masks(files: Inventory) -> Claim | None:
    entries, matches, is_by_plain_names = files.once(_pairing)
    if not (_covers(entries, matches) and (is_by_plain_names or _look_so(entries))):
        return None
    return Claim([entry.file for entry in entries if entry.is_mask] + legend_files(files))


def _look_so(entries: list[_Entry]) -> bool:
    """Class folders such as "with_mask" and "bare" are named like masks too."""
    masks, images = ([e.file for e in entries if e.is_mask == role] for role in (True, False))
    return bool(images) and look_like_masks(masks) and not look_like_masks(images)


def read_mask_folders(files: list[File]) -> Manifest[Pair]:
    entries, matches, _ = Inventory.of(files).once(_pairing)
    if not matches:
        raise InvalidInput("no_mask_pairs", f"No image has a mask. {EXPECTED}")
    has_splits = any(mask.split or images[0].split for images, mask in matches)
    samples = [_sample(images, mask, has_splits) for images, mask in matches]
    paired = {entry.file for images, mask in matches for entry in (*images, mask)}
    sorted_by = {mask.place: mask.file.name.rpartition("/")[0] for _, mask in matches}
    are_sorted = len(sorted_by) > len({images[0].place for images, _ in matches})
    return (
        Manifest("mask_folders", [], sorted(samples, key=lambda sample: sample.name))
        .noting(
            "unpaired_files",
            "Images with no mask, and masks with no image, are left out",
            [entry.file.name for entry in entries if entry.file not in paired],
            EXPECTED,
        )
        .noting(
            "nested_folders",
            "The masks are sorted into folders, whose names are not used",
            sorted(sorted_by.values()) if are_sorted else [],
            "If those are the classes, set dataset.format to 'object_masks'.",
        )
    )


def _read(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[Pair]:
    if spec.mask_folder:
        return read_chosen_folder(files, spec.mask_folder)
    return read_mask_folders(files)


def named_as_masks(files: Inventory) -> list[File]:
    entries = files.once(_entries, True) if files.once(_pairing)[0] else []
    return [entry.file for entry in entries if entry.is_mask]


def has_mask_words(files: Inventory) -> bool:
    return bool(MASK_WORD.search("\n".join(file.name for file in files.images).lower()))


def _pairing(files: Inventory) -> tuple[list[_Entry], list[Match], bool]:
    """The first way to pair that fits most files, and whether that is the plainest way."""
    if not files.once(has_mask_words):
        return [], [], False
    tried: list[tuple[list[_Entry], list[Match], bool]] = []
    for by_case, heeded in WAYS:
        entries = files.once(_entries, by_case)
        matches = _match(entries, heeded) if any(entry.is_mask for entry in entries) else []
        tried.append((entries, matches, not tried))
        if _covers(entries, matches):
            return tried[-1]
    return next((way for way in tried if way[1]), tried[0])


def _covers(entries: list[_Entry], matches: list[Match]) -> bool:
    masks = sum(entry.is_mask for entry in entries)
    return 2 * len(matches) > min(masks, len(entries) - masks) > 0


def _sample(images: list[_Entry], mask: _Entry, has_splits: bool) -> Sample[Pair]:
    first = images[0]
    paths = tuple(image.file.path for image in images)
    pair = Pair(Stack(paths, "channels") if paths[1:] else paths[0], mask.file.path, mask.file.name)
    patient = SLICE_SUFFIX.match(first.stem)
    split = first.split or mask.split or ("train" if has_splits else None)
    return Sample(first.file.name, paths[0], pair, split, group=patient[1] if patient else None)


def _match(entries: list[_Entry], heeded: tuple[str, ...]) -> list[Match]:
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
            groups[*(getattr(entry, name) for name in heeded), rule(entry)].append(entry)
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


def _entries(files: Inventory, by_case: bool) -> list[_Entry]:
    candidates = files.images
    # Folders that hold everything say nothing of roles, even if one is called "road masks".
    levels = zip(*(file.parts[:-1] for file in candidates), strict=False)
    shared = len(
        list(takewhile(lambda names: len(set(names)) == 1 and not split_named(names[0]), levels))
    )
    return [_entry(file, file.parts[shared:-1], by_case) for file in candidates]


def _entry(file: File, folders: tuple[str, ...], by_case: bool) -> _Entry:
    words = [word for folder in folders for word in folder_words(folder, by_case)]
    stem = re.sub(r"(\.nii)?\.[^.]*$", "", file.parts[-1], flags=re.IGNORECASE)
    roles = [word in MASK_WORDS for word in words if word in MASK_WORDS | IMAGE_WORDS]
    is_mask = any(roles) or bool(MASK_WORDS & set(words_of(stem)))
    split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)
    place = tuple(word for word in words if word not in MASK_WORDS | IMAGE_WORDS | set(SPLIT_NAMES))
    return _Entry(file, is_mask, split, place, stem)


@lru_cache(maxsize=4096)
def folder_words(folder: str, by_case: bool) -> list[str]:
    if match := DECATHLON_FOLDER.fullmatch(folder.lower()):
        return [match[1], DECATHLON_SPLITS[match[2]]]
    folder = spaced(folder) if by_case else folder
    return words_of(re.sub("(?i)ground[-_ ]truth", "groundtruth", folder))


READER = Reader(
    "mask_folders",
    "a mask file for each image, whose values are classes",
    ("segmentation",),
    claim_mask_folders,
    _read,
)
