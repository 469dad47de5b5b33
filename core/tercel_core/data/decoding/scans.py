"""Images and volumes in one shape: (channel, slice, row, column)."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from tercel_core.data.decoding.cases import Stack, unzipped
from tercel_core.data.decoding.grid import Grid, Volume
from tercel_core.data.decoding.images import DECODER, read_bands, read_picture
from tercel_core.data.decoding.intensity import Range
from tercel_core.data.decoding.limits import require_bearable, unreadable
from tercel_core.data.decoding.regions import Drawing
from tercel_core.data.decoding.signatures import Format, Source, format_of
from tercel_core.data.decoding.volumes import (
    SOMETIMES_VOLUMES,
    data_file_of,
    is_volume,
    read_volume,
    volume_errors,
)
from tercel_core.errors import InvalidInput
from tercel_core.spec.training import Plane

Kind = Literal["image", "volume"]


@dataclass(frozen=True)
class Scan:
    """An image is one slice of 8-bit RGB. A volume keeps its file's values."""

    values: np.ndarray
    is_volume: bool
    grid: Grid | None = None
    deep_range: Range | None = None
    # An image, or a volume of one slice whose channels are images. Its mask is an image too.
    is_picture: bool = False
    is_nifti: bool = False
    has_more_frames: bool = False
    has_extra_bands: bool = False
    patient: str = ""
    pixel_area: float | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.grid.spacing if self.grid else None

    @property
    def cell_size(self) -> float | None:
        """A voxel's cubic millimetres, or in a single slice a pixel's square ones, if known."""
        if not (self.grid and self.grid.is_measured):
            return self.pixel_area
        return math.prod(self.grid.spacing[self.shape[0] == 1 :])


def paths_of(source: Source | Stack | Drawing) -> tuple[Path, ...]:
    """Every file that is read for it."""
    given = source.paths if isinstance(source, Stack | Drawing) else (source,)
    paths = [path for path in given if isinstance(path, Path)]
    return *paths, *filter(None, map(data_file_of, paths))


def read_scan(
    source: Source | Stack,
    plane: Plane = "axial",
    intensity: Range | None = None,
    prefer: Kind | None = None,
    decoder: int = DECODER,
) -> Scan:
    """`prefer` settles what could be either: a DICOM slice, and a file of several frames."""
    if isinstance(source, Stack):
        if prefer == "image":
            raise InvalidInput(
                "wrong_input_kind", "it is several files, and the model takes one image at a time"
            )
        return _read_stack(source, plane)
    kind = format_of(source)
    if kind == "zip":
        with volume_errors():
            inside = unzipped(source)
        if inside is not None:
            return read_scan(inside, plane, intensity, prefer, decoder)
    only_first_frame = prefer == "image" and kind in SOMETIMES_VOLUMES
    if (kind, prefer) == ("dicom", "volume") or (not only_first_frame and is_volume(source, kind)):
        return _read_volume(source, kind, plane)
    picture = read_picture(source, intensity, decoder=decoder)
    return Scan(
        np.asarray(picture.image).transpose(2, 0, 1)[:, None],
        is_volume=False,
        deep_range=picture.deep_range,
        is_picture=True,
        has_more_frames=picture.has_more_frames,
        has_extra_bands=picture.has_extra_bands,
        patient=picture.patient,
        pixel_area=picture.pixel_area,
    )


def read_series(stack: Stack) -> Volume | None:
    """None unless the files are DICOM slices."""
    if stack.of != "slices" or format_of(stack.paths[0]) != "dicom":
        return None
    from tercel_core.data.decoding import dicom

    with volume_errors():
        return dicom.read_volume(stack.paths)


def joined(arrays: list[np.ndarray], axis: int) -> np.ndarray:
    try:
        return np.concatenate(arrays, axis)
    except ValueError:
        raise unreadable("its files differ in size") from None


def _read_stack(stack: Stack, plane: Plane) -> Scan:
    if series := read_series(stack):
        return _sliced(series, plane)
    parts: list[Scan] = []
    for source in stack.paths:
        parts.append(read_part(source, plane))
        require_bearable((len(stack.paths) * len(parts[-1].values), *parts[-1].shape))
    values = joined([part.values for part in parts], int(stack.of == "slices"))
    return replace(parts[0], values=values, has_more_frames=any(p.has_more_frames for p in parts))


def read_part(source: Source, plane: Plane = "axial") -> Scan:
    """One file of a stack. A picture keeps its depth and all its bands."""
    kind = format_of(source)
    if is_volume(source, kind):
        return _read_volume(source, kind, plane)
    bands = read_bands(source)
    values = bands.values.transpose(2, 0, 1)[:, None]
    return Scan(values, True, is_picture=True, has_more_frames=bands.has_more_frames)


def _read_volume(source: Source, kind: Format | None, plane: Plane) -> Scan:
    return replace(_sliced(read_volume(source, kind), plane), is_nifti=kind == "nifti")


def _sliced(volume: Volume, plane: Plane) -> Scan:
    if volume.header is None:
        return Scan(volume.values, is_volume=True)
    grid = Grid(volume.header, plane)
    return Scan(grid.from_pages(volume.values), True, grid)
