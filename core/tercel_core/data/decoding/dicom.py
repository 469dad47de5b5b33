"""DICOM pixels, in the scanner's units and with white for high values: a picture or a volume."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from tercel_core.data.decoding import dicom_jpeg
from tercel_core.data.decoding.bands import Bands
from tercel_core.data.decoding.dicom_header import (
    frame_count,
    numbers,
    pixel_area,
    places_of,
    read_dataset,
)
from tercel_core.data.decoding.dicom_series import arrange
from tercel_core.data.decoding.grid import Volume
from tercel_core.data.decoding.intensity import Range
from tercel_core.data.decoding.limits import require_bearable, require_few_pixels, unreadable
from tercel_core.data.decoding.signatures import Source
from tercel_core.errors import InvalidInput

OUTLINES = ("SEG", "RTSTRUCT")
PIXEL_FIELDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read_bands(source: Source) -> Bands:
    """Of several frames, the first."""
    dataset = _with_pixels(source)
    return Bands(
        next(_frames(dataset)),
        window=_window(dataset),
        has_more_frames=frame_count(dataset) > 1,
        is_float="PixelData" not in dataset,
        patient=str(dataset.get("PatientID") or ""),
        pixel_area=pixel_area(dataset),
    )


def read_volume(sources: Sequence[Source]) -> Volume:
    """One file of any number of frames, or the files of a series in any order."""
    headers = [read_dataset(source, with_pixels=False) for source in sources]
    for header in headers:
        _require_image(header)
    first, count = headers[0], sum(map(frame_count, headers))
    size = (first.Rows, first.Columns, _band_count(first))
    require_bearable((count, *size[: 2 + (size[2] > 1)]))
    if any((header.Rows, header.Columns, _band_count(header)) != size for header in headers):
        raise unreadable("its slices differ in size", "keep one series together")
    layout = arrange([place for header in headers for place in places_of(header)], len(headers))
    values = np.empty((count, *size), np.float32)
    frames = (frame for source in sources for frame in _frames(_with_pixels(source)))
    for index, frame in zip(np.argsort(layout.order), frames, strict=True):
        values[index] = frame
    values = np.moveaxis(values, 3, 0)
    if not layout.geometry:
        return Volume(values)
    return Volume.placed(values, *layout.geometry, bool(pixel_area(first)))


def _require_image(dataset: Any) -> None:
    if dataset.get("Modality") in OUTLINES:
        raise _refusal(f"it is a DICOM {dataset.Modality}; export it as a NIfTI or NRRD label map")
    if not (dataset.get("Rows") and dataset.get("Columns")):
        raise _refusal("it is a DICOM file with no image, such as a report; leave it out")


def _with_pixels(source: Source) -> Any:
    dataset = read_dataset(source)
    _require_image(dataset)
    size = dataset.Rows * dataset.Columns
    require_few_pixels(size, size * _band_count(dataset))
    if not any(field in dataset for field in PIXEL_FIELDS):
        raise _refusal("it ends before its pixels; copy or export it again")
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        is_known = get_decoder(syntax).is_available
    except NotImplementedError:
        is_known = False
    if not is_known:
        raise _refusal(
            f"its transfer syntax is {syntax.name:.100}, which cannot be decoded; decompress it, "
            "as with `gdcmconv --raw`, or export it uncompressed"
        )
    return dataset


def _band_count(dataset: Any) -> int:
    has_palette = dataset.get("PhotometricInterpretation") == "PALETTE COLOR"
    return 3 if has_palette else int(dataset.get("SamplesPerPixel") or 1)


def _frames(dataset: Any) -> Iterator[np.ndarray]:
    """Each as (row, column, band)."""
    plugin = "imagecodecs" if dicom_jpeg.is_available(dataset.file_meta.TransferSyntaxUID) else ""
    for index in range(frame_count(dataset)):
        frame = pixel_array(dataset, index=index, decoding_plugin=plugin)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            frame = apply_color_lut(frame, dataset)[..., :3]
        elif frame.ndim == 2:
            frame = _rescaled(frame, dataset, index)
            if (mirror := _mirror(dataset, index)) is not None:
                frame = mirror - frame
        yield np.atleast_3d(frame)


def _rescaled(stored: np.ndarray, dataset: Any, frame: int) -> np.ndarray:
    if dataset.get("ModalityLUTSequence"):
        return np.asarray(apply_modality_lut(stored, dataset), np.float32)
    (slope,) = numbers(dataset, frame, "RescaleSlope") or (1,)
    (intercept,) = numbers(dataset, frame, "RescaleIntercept") or (0,)
    if (slope, intercept) == (1, 0):
        return stored
    return stored.astype(np.float32) * np.float32(slope or 1) + np.float32(intercept)


def _mirror(dataset: Any, frame: int) -> float | None:
    """MONOCHROME1 shows low values as white. This, less a value, is the value in MONOCHROME2."""
    if dataset.PhotometricInterpretation != "MONOCHROME1":
        return None
    levels = 2 ** int(dataset.get("BitsStored") or 0)
    lowest = -levels // 2 if dataset.get("PixelRepresentation") else 0
    total: float = _rescaled(np.array([lowest, lowest + levels - 1]), dataset, frame).sum().item()
    return total


def _window(dataset: Any) -> Range | None:
    centres, widths = (numbers(dataset, 0, key) for key in ("WindowCenter", "WindowWidth"))
    if not (centres and widths and widths[0] > 1 and _band_count(dataset) == 1):
        return None
    low = centres[0] - widths[0] / 2
    high = low + widths[0] - 1
    return (low, high) if (mirror := _mirror(dataset, 0)) is None else (mirror - high, mirror - low)


def _refusal(detail: str) -> InvalidInput:
    return InvalidInput("unreadable_image", detail)
