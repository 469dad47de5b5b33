"""What a DICOM file says of its frames: their series, their place, and what their values mean."""

import logging
import warnings
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pydicom
from pydicom import filereader, uid

from tercel_core.data.decoding.limits import MAX_VOXELS
from tercel_core.data.decoding.signatures import Source, open_binary

MOST_FRAMES = 2**16
# Where a multi-frame file keeps what a single slice has at its top level.
FUNCTIONAL_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    **dict.fromkeys(
        ("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"), "PixelMeasuresSequence"
    ),
    **dict.fromkeys(("RescaleSlope", "RescaleIntercept"), "PixelValueTransformationSequence"),
    **dict.fromkeys(("WindowCenter", "WindowWidth"), "FrameVOILUTSequence"),
}

# pydicom warns of every field that breaks the standard, as most scanners' files do.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Place:
    """Where a frame lies, in LPS millimetres."""

    position: np.ndarray
    # The steps to the next column and to the next row.
    steps: np.ndarray
    thickness: float | None

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.steps)
        return np.asarray(normal / np.linalg.norm(normal))

    def is_parallel_to(self, other: "Place") -> bool:
        return bool(np.abs(self.steps - other.steps).max() < 0.01 * np.abs(self.steps).max())


def read_dataset(source: Source, with_pixels: bool = True) -> Any:
    with open_binary(source) as file:
        _require_small_if_deflated(file)
        file.seek(0)
        dataset = pydicom.dcmread(file, stop_before_pixels=not with_pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def frame_count(dataset: Any) -> int:
    if not 0 < (count := int(dataset.get("NumberOfFrames") or 1)) <= MOST_FRAMES:
        raise ValueError(f"it claims {count:,} frames")
    return count


def numbers(dataset: Any, frame: int, keyword: str) -> list[float]:
    """A field's values for a frame: its own, or all frames', or the file's. Empty if unset."""
    groups = [
        *dataset.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1],
        *dataset.get("SharedFunctionalGroupsSequence", []),
    ]
    items = [item for group in groups for item in group.get(FUNCTIONAL_GROUPS[keyword], [])]
    for holder in (*items, dataset):
        if (value := holder.get(keyword)) not in (None, ""):
            return [float(number) for number in np.ravel(value)]
    return []


def places_of(dataset: Any) -> list[Place | None]:
    count = frame_count(dataset)
    if "PerFrameFunctionalGroupsSequence" in dataset or count == 1:
        return [_place(dataset, frame) for frame in range(count)]
    # An older multi-frame file places its first frame, and the others follow at one distance.
    if not ((first := _place(dataset, 0)) and first.thickness):
        return [None] * count
    step = first.thickness * first.normal
    return [replace(first, position=first.position + frame * step) for frame in range(count)]


def pixel_area(dataset: Any) -> float | None:
    """In square millimetres."""
    with suppress(ValueError, TypeError):
        down, across = numbers(dataset, 0, "PixelSpacing")
        return down * across if 0 < down * across < np.inf else None
    return None


def _place(dataset: Any, frame: int) -> Place | None:
    position, cosines, spacing, between, thickness = (
        numbers(dataset, frame, keyword)
        for keyword in (
            *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"),
            *("SpacingBetweenSlices", "SliceThickness"),
        )
    )
    if len(position) != 3 or len(cosines) != 6:
        return None
    between_rows, between_columns = spacing or (1.0, 1.0)
    steps = np.reshape(cosines, (2, 3)) * [[between_columns], [between_rows]]
    if not np.linalg.norm(np.cross(*steps)) > 0:
        return None
    return Place(np.array(position), steps, next(filter(None, between + thickness), None))


def _require_small_if_deflated(file: IO[bytes]) -> None:
    """pydicom inflates such a file whole, before any of its sizes can be looked at."""
    filereader.read_preamble(file, force=True)  # type: ignore[arg-type]
    meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)  # type: ignore[arg-type]
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflating, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while (piece := file.read(2**14)) and not inflating.eof:
            if (size := size + len(inflating.decompress(piece))) > MAX_VOXELS:
                raise ValueError(f"it inflates to over {MAX_VOXELS:,} bytes")
