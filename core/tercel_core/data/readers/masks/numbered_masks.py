"""Masks in which each object has a number of its own. As classes, the numbers mean nothing."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tercel_core.data.decoding.regions import Drawing, Stencil
from tercel_core.data.manifest import Manifest
from tercel_core.data.mask_coding import are_object_numbers
from tercel_core.data.readers.inventory import PICTURE_SUFFIXES, Inventory, spread
from tercel_core.data.readers.masks.looks import codes_of
from tercel_core.data.readers.masks.mask_folders import paired_masks, read_mask_folders
from tercel_core.data.readers.masks.mask_twins import claim_mask_twins, read_mask_twins
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.shape_sets import UNNAMED
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

OPENED_MASKS, TRACED_VALUES = 24, 12
# An object may be cut in two by what stands before it.
ONE_PIECE_SHARE = 0.75


def claim_numbered_masks(files: Inventory, spec: DatasetSpec) -> Claim | None:
    claim = paired_masks(files) or claim_mask_twins(files, spec)
    has_names = any(file.parts[-1] == "dataset.json" for file in files.ending(".json"))
    if not claim or claim.doubt or spec.mask_values or has_names:
        return None
    opened = spread([file for file in claim.files if file.suffix in PICTURE_SUFFIXES], OPENED_MASKS)
    values = [set(np.unique(c).tolist()) for file in opened if (c := codes_of(file)) is not None]
    if not are_object_numbers(values):
        return None
    pieces = [n for file in opened if (c := codes_of(file)) is not None for n in _pieces(c)]
    return claim if pieces.count(1) >= ONE_PIECE_SHARE * len(pieces) else None


def _pieces(codes: np.ndarray) -> list[int]:
    from scipy import ndimage

    values = spread([value for value in np.unique(codes) if value], TRACED_VALUES)
    return [ndimage.label(codes == value, np.ones((3, 3)))[1] for value in values]


def read_numbered_masks(files: Inventory, spec: DatasetSpec, task: str) -> Manifest[Pair]:
    are_twins = claim_mask_twins(files, spec)
    manifest = read_mask_twins(files, spec, task) if are_twins else read_mask_folders(files)
    if task != "segmentation":
        return manifest
    samples = [replace(sample, target=_merged(sample.target)) for sample in manifest.samples]
    merged = replace(manifest, classes=["background", UNNAMED], samples=samples, mask_codes=(0, 1))
    return merged.noting(
        "objects_merged",
        "Masks number their objects, which are read as one class",
        [sample.target.mask_name for sample in samples],
        "If the numbers are classes, set dataset.format to 'mask_folders'.",
    )


def _merged(pair: Pair) -> Pair:
    if not isinstance(pair.mask, Path) or pair.mask.suffix.lower() not in PICTURE_SUFFIXES:
        raise InvalidInput("unsupported_layout", "Numbered masks must be pictures, not volumes.")
    return replace(pair, mask=Drawing((pair.mask,), ((1, Stencil(pair.mask)),)))


READER = Reader(
    "numbered_masks",
    "masks that number their objects",
    ("segmentation", "instance_segmentation"),
    claim_numbered_masks,
    read_numbered_masks,
    refines=("mask_folders", "mask_twins"),
)
