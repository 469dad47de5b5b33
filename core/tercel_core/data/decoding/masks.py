"""A mask in any format, in the slice order of its scan."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image

from tercel_core.data.decoding.cases import Stack
from tercel_core.data.decoding.grid import Grid, Volume
from tercel_core.data.decoding.limits import require_bearable, unreadable
from tercel_core.data.decoding.mask_images import packed_colours, read_mask_image
from tercel_core.data.decoding.regions import Drawing
from tercel_core.data.decoding.scans import Scan, joined, read_series
from tercel_core.data.decoding.signatures import Format, Source, format_of
from tercel_core.data.decoding.volumes import ARRAY_FORMATS, is_volume, read_volume
from tercel_core.errors import InvalidInput

LARGEST_LABEL = 2**24 - 1


@dataclass(frozen=True)
class RawMask:
    """The values as stored, with each colour packed into one number."""

    codes: np.ndarray
    storage: Literal["indices", "levels", "lossy"]
    is_aligned: bool = True
    has_more_frames: bool = False


def read_mask(source: Source | Stack | Drawing, scan: Scan) -> RawMask:
    if isinstance(source, Drawing):
        if len(scan.values[0]) > 1:
            raise unreadable("it is a volume, and its annotation is of one image")
        return RawMask(source.codes(scan.shape[1:])[None], "indices")
    mask = _read_slices(source, scan) if isinstance(source, Stack) else _read_file(source, scan)
    if mask.codes.shape != scan.shape:
        raise InvalidInput(
            "mask_size_differs",
            f"the mask is {_size(mask.codes.shape)} and the image {_size(scan.shape)}; export "
            "them at one size",
        )
    return mask


def _read_file(source: Source, scan: Scan) -> RawMask:
    kind = format_of(source)
    if kind == "dicom" or is_volume(source, kind):
        return _of_volume(read_volume(source, kind, is_mask=True), kind, scan)
    mask = _of_picture(source)
    # A NIfTI slice has no upright of its own, so its picture is taken as the slice is shown.
    return mask if scan.is_nifti else _following(mask, scan)


def _read_slices(stack: Stack, scan: Scan) -> RawMask:
    """They are in the order of the scan's slices."""
    if series := read_series(stack):
        return _of_volume(series, "dicom", scan)
    if format_of(stack.paths[0]) in ARRAY_FORMATS:
        parts = [_read_file(path, scan) for path in stack.paths]
        return RawMask(joined([part.codes for part in parts], 0), "indices")
    parts = []
    for path in stack.paths:
        parts.append(_of_picture(path))
        require_bearable((len(stack.paths), *parts[-1].codes.shape[1:]))
    # "lossy" sorts last and "indices" first, so this is the least exact of them.
    storage = max(part.storage for part in parts)
    has_more = any(part.has_more_frames for part in parts)
    codes = joined([part.codes for part in parts], 0)
    return _following(RawMask(codes, storage, has_more_frames=has_more), scan)


def _of_picture(source: Source) -> RawMask:
    codes, storage, has_more_frames = read_mask_image(source)
    return RawMask(codes[None], storage, has_more_frames=has_more_frames)


def _following(mask: RawMask, scan: Scan) -> RawMask:
    """A mask with no geometry of its own has the order of its scan's file."""
    return replace(mask, codes=scan.grid.from_pages(mask.codes)) if scan.grid else mask


def _of_volume(volume: Volume, kind: Format | None, scan: Scan) -> RawMask:
    values, has_levels = volume.values, kind in ("tiff", "dicom") and not volume.has_palette
    if kind == "tiff" and len(values) == 3 and values.dtype == np.uint8:
        pages = (Image.fromarray(page) for page in np.moveaxis(values, 0, 3))
        codes = np.stack([packed_colours(page) for page in pages])
    elif len(values) == 1:
        codes = _labels(values[0])
    else:
        raise unreadable(f"a mask must have one channel, not {len(values)}")
    mask = RawMask(codes, "levels" if has_levels else "indices")
    if kind in ARRAY_FORMATS:
        return mask
    if kind == "nifti" and scan.grid is None:  # Writers disagree on which way its rows run.
        raise unreadable("the mask is NIfTI, and its image has no geometry", "save both alike")
    if volume.header is None or scan.grid is None:
        return _following(mask, scan)
    if (own := Grid(volume.header, scan.grid.plane)).coincides_with(scan.grid):
        return replace(mask, codes=own.from_pages(codes))
    # Its header is taken to be wrong, and voxels are matched by their indices.
    return replace(_following(mask, scan), is_aligned=False)


def _labels(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    with np.errstate(invalid="ignore"):
        whole = np.rint(values) if values.dtype.kind == "f" else values
        is_whole = whole is values or np.abs(values - whole).max() < 0.01
    if not (is_whole and 0 <= whole.min() <= whole.max() <= LARGEST_LABEL):
        raise InvalidInput(
            "unreadable_mask",
            "the mask holds fractions or negative numbers; resample masks by nearest neighbour",
        )
    return whole.astype(np.uint8 if whole.max() < 256 else np.int32)


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(str(side) for side in reversed(shape[shape[0] == 1 :]))
