"""Masks in which each object has a number of its own. As classes, the numbers mean nothing."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tercel_core.data.decoding.regions import Drawing, Stencil
from tercel_core.data.instances import UNNAMED, NumberedObjects
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import are_object_numbers
from tercel_core.data.readers.inventory import PICTURE_SUFFIXES, Inventory, spread
from tercel_core.data.readers.masks.looks import codes_of
from tercel_core.data.readers.masks.mask_folders import paired_masks, read_mask_folders
from tercel_core.data.readers.masks.mask_twins import claim_mask_twins, read_mask_twins
from tercel_core.data.readers.masks.rival_folders import read_chosen_folder, with_rivals
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

OPENED_MASKS, TRACED_VALUES = 24, 12
# An object may be cut in two by what stands before it.
ONE_PIECE_SHARE = 0.75


def claim_numbered_masks(files: Inventory, spec: DatasetSpec) -> Claim | None:
    claim = paired_masks(files) or claim_mask_twins(files, spec)
    has_names = any(file.parts[-1] == "dataset.json" for file in files.ending(".json"))
    if not claim or claim.doubt or spec.mask_values or spec.mask_folder or has_names:
        return None
    opened = spread([file for file in claim.files if file.suffix in PICTURE_SUFFIXES], OPENED_MASKS)
    values = [set(np.unique(c).tolist()) for file in opened if (c := codes_of(file)) is not None]
    if not are_object_numbers(values):
        return None
    pieces = [n for file in opened if (c := codes_of(file)) is not None for n in _pieces(c)]
    return with_rivals(claim, files) if pieces.count(1) >= ONE_PIECE_SHARE * len(pieces) else None


def _pieces(codes: np.ndarray) -> list[int]:
    from scipy import ndimage

    values = spread([value for value in np.unique(codes) if value], TRACED_VALUES)
    return [ndimage.label(codes == value, np.ones((3, 3)))[1] for value in values]


def read_numbered_masks(files: Inventory, spec: DatasetSpec, task: str) -> Manifest[Any]:
    are_twins = claim_mask_twins(files, spec)
    if spec.mask_folder:
        manifest = read_chosen_folder(files, spec.mask_folder)
    else:
        manifest = read_mask_twins(files, spec, task) if are_twins else read_mask_folders(files)
    if task != "segmentation":
        return _as_objects(manifest)
    samples = [replace(sample, target=_merged(sample.target)) for sample in manifest.samples]
    merged = replace(manifest, classes=["background", UNNAMED], samples=samples, mask_codes=(0, 1))
    return merged.noting(
        "objects_merged",
        "Masks number their objects, which are read as one class",
        [sample.target.mask_name for sample in samples],
        "If the numbers are classes, set dataset.format to 'mask_folders'.",
    )


def _as_objects(manifest: Manifest[Pair]) -> Manifest[NumberedObjects]:
    """Masks that no claim has found to be numbered are read so too, if the task is given."""
    opened = [codes for s in spread(manifest.samples, OPENED_MASKS) if (codes := _codes(s)).any()]
    are_lossy = all(
        _picture(s.target).suffix.lower() in (".jpg", ".jpeg") for s in manifest.samples
    )
    are_pieces = are_lossy or all(len(np.unique(codes)) <= 2 for codes in opened)
    pieces = [count for codes in opened for count in _pieces(codes)]
    are_whole = pieces.count(1) >= ONE_PIECE_SHARE * len(pieces)
    samples: list[Sample[Any]] = [
        replace(s, target=NumberedObjects(_picture(s.target), are_pieces))  # type: ignore[arg-type]
        for s in manifest.samples
    ]
    names = [sample.target.mask_name for sample in manifest.samples]
    return (
        Manifest(manifest.format, [UNNAMED], samples, manifest.findings)
        .noting(
            "objects_by_pieces",
            "Masks do not number their objects, so each connected piece is read as one",
            names * are_pieces,
            "Objects that touch count as one. To part them, give each its own value.",
        )
        .noting(
            "objects_numbered",
            "Each value of a mask is read as one object"
            + ("" if are_whole else ", though many lie in several pieces"),
            [] if are_pieces else names,
            "If the values are classes, set dataset.format to 'mask_folders', and drop the task.",
        )
    )


def _codes(sample: Sample[Pair]) -> np.ndarray:
    codes = codes_of(File(_picture(sample.target), tuple(sample.target.mask_name.split("/"))))
    return np.zeros((1, 1)) if codes is None else codes


def _picture(pair: Pair) -> Path:
    if not isinstance(pair.mask, Path) or pair.mask.suffix.lower() not in PICTURE_SUFFIXES:
        raise InvalidInput("unsupported_layout", "Numbered masks must be pictures, not volumes.")
    return pair.mask


def _merged(pair: Pair) -> Pair:
    mask = _picture(pair)
    return replace(pair, mask=Drawing((mask,), ((1, Stencil(mask)),)))


READER = Reader(
    "numbered_masks",
    "masks that number their objects",
    ("instance_segmentation", "segmentation"),
    claim_numbered_masks,
    read_numbered_masks,
    refines=("mask_folders", "mask_twins"),
)
