"""DICOM series with their masks. A series is one sample."""

from collections import Counter
from dataclasses import dataclass

from tercel_core.data.decoding.cases import Stack
from tercel_core.data.decoding.signatures import format_of
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.dataset_json import legend_files
from tercel_core.data.readers.inventory import PICTURE_SUFFIXES, Inventory
from tercel_core.data.readers.masks.series_masks import Entry, Masks, entries_of, find_masks
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec, Split

# Files with these names are not opened to see whether they are DICOM.
OTHER_SUFFIXES = {*PICTURE_SUFFIXES, ".gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".npz", ".h5"}
# Anonymisers may give all patients one id, or one for each site.
FEWEST_PATIENTS = 3
EXPECTED = (
    "Give each series one mask volume, or a mask of the same name for every slice: 1/dicom/a.dcm "
    "with 1/mask.nii.gz or with 1/masks/a.png."
)


@dataclass(frozen=True)
class _Case:
    slices: list[Entry]
    masks: Masks
    group: str | None
    is_regular: bool

    @property
    def is_whole(self) -> bool:
        return bool(self.masks.volume or (self.masks.slices[1:] and all(self.masks.slices)))


def claim_dicom_series(files: Inventory, _: DatasetSpec) -> Claim | None:
    cases = [case for case in files.once(_cases) if case.masks.files]
    if not any(case.slices[1:] for case in cases):
        return None
    # Slices with no extension would otherwise pass for annotations of the masks that they name.
    own = [e.file for e in files.once(_entries) if e.is_mask or e.file.suffix not in OTHER_SUFFIXES]
    return Claim(own + legend_files(files))


def read_dicom_series(files: Inventory) -> Manifest[Pair]:
    cases = files.once(_cases)
    if not any(case.masks.files for case in cases):
        raise InvalidInput("no_mask_pairs", f"No DICOM series has masks. {EXPECTED}")
    # Where only chosen slices were kept or labelled, there are no volumes to learn from.
    in_volumes = sum(
        len(c.slices) for c in cases if c.is_whole and (c.is_regular or c.masks.volume)
    )
    as_volumes = 2 * in_volumes >= sum(len(c.slices) for c in cases if c.masks.files)
    used = [c for c in cases if (c.is_whole if as_volumes else any(c.masks.slices))]
    default: Split | None = "train" if any(case.slices[0].split for case in used) else None
    folders = Counter(case.slices[0].file.parts[:-1] for case in cases)
    samples = [
        sample
        for case in used
        for sample in (_volume(case, folders, default) if as_volumes else _slices(case, default))
    ]
    paired = {file for case in used for file in case.masks.files} | {
        entry.file
        for case in used
        for at, entry in enumerate(case.slices)
        if as_volumes or case.masks.slices[at]
    }
    return (
        Manifest("dicom_series", [], sorted(samples, key=lambda sample: sample.name))
        .noting(
            "unpaired_files",
            "Slices with no mask, and masks with no series, are left out",
            [entry.file.name for entry in files.once(_entries) if entry.file not in paired],
            EXPECTED,
        )
        .noting(
            "slices_matched_by_order",
            "Masks are named unlike their slices, and are matched in the order of the names",
            [c.masks.files[0].name for c in used if c.masks.are_matched_by_order],
            "Check that they overlay, or name each after its slice.",
        )
        .noting(
            "series_read_as_images",
            "Most series lack slices or masks, so each slice is an image of its own",
            [] if as_volumes else [sample.name for sample in samples],
            "To learn from volumes, give evenly spaced slices with a mask each.",
        )
    )


def _entries(files: Inventory) -> list[Entry]:
    return entries_of([file for file in files.images if file.parts[-1].upper() != "DICOMDIR"])


def _cases(files: Inventory) -> list[_Case]:
    if all(file.suffix in OTHER_SUFFIXES for file in files.images):
        return []
    entries = files.once(_entries)
    if not (masks := [entry for entry in entries if entry.is_mask]):
        return []
    folders: dict[tuple[str, ...], list[Entry]] = {}
    for entry in entries:
        is_other = entry.is_mask or entry.file.suffix in OTHER_SUFFIXES
        if not is_other and format_of(entry.file.path) == "dicom":
            folders.setdefault(entry.file.parts[:-1], []).append(entry)
    if not folders:
        return []
    from tercel_core.data.decoding.dicom_series import find_series

    found = [
        ([inside[member] for member in series.members], series)
        for inside in folders.values()
        for series in find_series([entry.file.path for entry in inside])
    ]
    tell_patients = len({series.patient for _, series in found}) >= FEWEST_PATIENTS
    matched = find_masks([slices for slices, _ in found], masks)
    cases = []
    for (slices, series), own in zip(found, matched, strict=True):
        # Converters give unrelated images one series and one position.
        is_stack = len({tuple(place.position) for place in series.places}) > 1
        group = (tell_patients and series.patient) or (slices[0].file.name if is_stack else None)
        cases.append(_Case(slices, own, group, series.is_regular))
    return cases


def _volume(
    case: _Case, folders: Counter[tuple[str, ...]], default: Split | None
) -> list[Sample[Pair]]:
    first, masks = case.slices[0], case.masks.files
    folder = first.file.parts[:-1]
    name = "/".join((*folder, "*")) if folders[folder] == 1 and case.slices[1:] else first.file.name
    image = Stack(tuple(entry.file.path for entry in case.slices), "slices")
    mask = masks[0].path if case.masks.volume else Stack(tuple(m.path for m in masks), "slices")
    pair = Pair(image, mask, masks[0].name)
    return [Sample(name, first.file.path, pair, first.split or default, case.group)]


def _slices(case: _Case, default: Split | None) -> list[Sample[Pair]]:
    return [
        Sample(
            e.file.name,
            e.file.path,
            Pair(e.file.path, m.path, m.name),
            e.split or default,
            case.group,
        )
        for e, m in zip(case.slices, case.masks.slices, strict=True)
        if m
    ]


READER = Reader(
    "dicom_series",
    "DICOM series with a mask volume each, or a mask for each slice",
    ("segmentation",),
    claim_dicom_series,
    lambda files, *_: read_dicom_series(files),
    refines=("mask_folders", "channel_files"),
)
