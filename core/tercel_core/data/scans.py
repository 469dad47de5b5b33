"""Images and volumes with their masks, in one shape: (channel, slice, row, column)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, Literal

import numpy as np

from tercel_core.data import array_files, nifti
from tercel_core.data.images import Range, Source, read_picture
from tercel_core.data.mask_images import read_mask_image
from tercel_core.data.volume_limit import require_bearable, unreadable
from tercel_core.errors import InvalidInput, TercelError
from tercel_core.spec.training import Plane

SNIFFED_BYTES = 348
LARGEST_LABEL = 2**24 - 1


@dataclass(frozen=True)
class Stack:
    """One scan that is spread over several files."""

    paths: tuple[Path, ...]
    of: Literal["channels", "slices"]


@dataclass(frozen=True)
class Scan:
    """An image is one slice of 8-bit RGB. A volume keeps its file's values."""

    values: np.ndarray
    is_volume: bool
    grid: nifti.Grid | None = None
    deep_range: Range | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.grid.spacing if self.grid else None


@dataclass(frozen=True)
class RawMask:
    """The values as stored, with each colour packed into one number."""

    codes: np.ndarray
    storage: Literal["indices", "levels", "lossy"]
    is_aligned: bool = True


def paths_of(source: Path | Stack) -> tuple[Path, ...]:
    return source.paths if isinstance(source, Stack) else (source,)


def read_scan(
    source: Source | Stack, plane: Plane = "axial", intensity: Range | None = None
) -> Scan:
    if isinstance(source, Stack):
        parts = [read_scan(path, plane, intensity) for path in source.paths[:1]]
        require_bearable((len(source.paths), *parts[0].shape))
        parts += [read_scan(path, plane, intensity) for path in source.paths[1:]]
        values = _joined([part.values for part in parts], int(source.of == "slices"))
        return Scan(values, True, parts[0].grid)
    with _opened(source) as (file, start):
        if array_files.is_array_file(start):
            values = array_files.read_array(file, array_files.IMAGE_KEYS)
            return Scan(values[None], is_volume=True)
        if nifti.is_nifti(start):
            values, grid = nifti.read_nifti(file, plane)
            return Scan(values, True, grid)
    picture = read_picture(source, intensity)
    pixels = np.asarray(picture.image).transpose(2, 0, 1)[:, None]
    return Scan(pixels, False, deep_range=picture.deep_range)


def read_mask(source: Path | Stack, scan: Scan) -> RawMask:
    if isinstance(source, Stack):
        mask = RawMask(
            _joined([_read_mask(path, scan).codes for path in source.paths], 0), "indices"
        )
    else:
        mask = _read_mask(source, scan)
    if mask.codes.shape != scan.shape:
        raise InvalidInput(
            "mask_size_differs",
            f"the mask is {_size(mask.codes.shape)} and the image {_size(scan.shape)}; export "
            "them at one size",
        )
    return mask


def _read_mask(path: Path, scan: Scan) -> RawMask:
    with _opened(path) as (file, start):
        if array_files.is_array_file(start):
            return RawMask(_labels(array_files.read_array(file, array_files.LABEL_KEYS)), "indices")
        if nifti.is_nifti(start):
            if scan.grid is None:
                raise unreadable("the mask is NIfTI, and its image is not")
            values, is_aligned = nifti.read_nifti_mask(file, scan.grid)
            return RawMask(_labels(values), "indices", is_aligned)
    codes, storage = read_mask_image(path)
    return RawMask(codes[None], storage)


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


def _joined(arrays: list[np.ndarray], axis: int) -> np.ndarray:
    try:
        return np.concatenate(arrays, axis)
    except ValueError:
        raise unreadable("its files differ in size") from None


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(str(side) for side in reversed(shape[shape[0] == 1 :]))


@contextmanager
def _opened(source: Source) -> Iterator[tuple[IO[bytes], bytes]]:
    try:
        with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            start = file.read(SNIFFED_BYTES)
            file.seek(0)
            yield file, start
    except (TercelError, MemoryError):
        raise
    except Exception as error:  # Three libraries, each with its own errors for damaged bytes.
        raise unreadable(error) from None
