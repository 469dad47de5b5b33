"""The TIFF files that Pillow reads wrongly or not at all: stacks, deep colour and many bands."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from tercel_core.data.decoding.bands import Bands
from tercel_core.data.decoding.grid import Volume
from tercel_core.data.decoding.limits import require_bearable, require_few_pixels, unreadable
from tercel_core.data.decoding.signatures import Source, open_binary

BAND_AXES = "CS"
MOST_PAGES = 2**16
# These kinds of TIFF name other files, which tifffile would open.
ONE_FILE_ONLY: dict[str, Any] = {"_multifile": False, "is_mmstack": False, "is_ndtiff": False}

# tifffile logs each oddity of a header.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class _Images:
    """tifffile's series, without thumbnails. A stack that was saved page by page has one each."""

    series: list[Any]

    @property
    def page(self) -> Any:
        return self.series[0].keyframe

    @property
    def frames(self) -> int:
        return sum(math.prod(_depths(series)) for series in self.series)


def has_several_frames(source: Source) -> bool:
    with _opened(source) as images:
        return images.frames > 1


def read_bands(source: Source) -> Bands:
    """Of several frames, the first."""
    with _opened(source) as images:
        page = images.page
        stored = images.series[0] if images.frames == 1 else page
        require_few_pixels(page.imagelength * page.imagewidth, math.prod(stored.shape))
        values, opacity = _without_alpha(_decoded(stored, page)[0], page)
        return Bands(
            values,
            opacity,
            orientation=int(page.tags.valueof("Orientation", 1)),
            has_more_frames=images.frames > 1,
            is_float=values.dtype.kind == "f",
        )


def read_stack(source: Source) -> Volume:
    with _opened(source) as images:
        first, page = images.series[0], images.page
        if len({(series.shape, series.axes) for series in images.series}) > 1:
            raise unreadable("its pages differ in size")
        if len(_depths(first)) > 1:
            raise unreadable(f"it has the axes {first.axes}", "save one file for each time point")
        require_bearable((len(images.series), *first.shape)[len(images.series) == 1 :])
        frames = np.concatenate([_decoded(series, series.keyframe) for series in images.series])
        values, _ = _without_alpha(frames, page)
        return Volume(
            np.moveaxis(values, 3, 0), has_palette=page.photometric == PHOTOMETRIC.PALETTE
        )


@contextmanager
def _opened(source: Source) -> Iterator[_Images]:
    with open_binary(source) as file, tifffile.TiffFile(file, **ONE_FILE_ONLY) as tiff:
        if len(tiff.pages) > MOST_PAGES:
            raise ValueError(f"it has over {MOST_PAGES:,} pages")
        first, *others = tiff.series
        yield _Images(
            [first, *(s for s in others if not (s.keyframe.is_reduced or s.keyframe.is_mask))]
        )


def _depths(series: Any) -> list[int]:
    sizes = zip(series.axes, series.shape, strict=True)
    return [size for axis, size in sizes if axis not in f"YX{BAND_AXES}" and size > 1]


def _decoded(stored: Any, page: Any) -> np.ndarray:
    """A page or a series, as (frame, row, column, band)."""
    if page.photometric not in tuple(PHOTOMETRIC(n) for n in range(4)) and not (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
    ):
        raise ValueError("its colours are not grey, RGB or a palette")
    if page.dtype is None or page.dtype.kind not in "buif":
        raise ValueError("its values are not plain numbers")
    require_few_pixels(1, math.prod(page.chunks))  # A tile may claim to be larger than its page.
    values, axes = stored.asarray(maxworkers=1), stored.axes
    if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind in "bu":
        values = ~values if values.dtype == bool else 2**page.bitspersample - 1 - values
    if values.dtype == bool:
        values = values * np.uint8(255)
    places = {"Y": 1, "X": 2} | dict.fromkeys(BAND_AXES, 3)
    order = sorted(range(len(axes)), key=lambda axis: places.get(axes[axis], 0))
    bands = math.prod(n for axis, n in zip(axes, values.shape, strict=True) if axis in BAND_AXES)
    return np.asarray(values.transpose(order).reshape(-1, page.imagelength, page.imagewidth, bands))


def _without_alpha(values: np.ndarray, page: Any) -> tuple[np.ndarray, np.ndarray | None]:
    kinds = tuple(page.extrasamples)
    if values.shape[-1] not in (2, 4) or kinds in ((), (EXTRASAMPLE.UNSPECIFIED,)) or kinds[1:]:
        return values, None
    opaque = 1 if values.dtype.kind == "f" else 2**page.bitspersample - 1
    colours, opacity = values[..., :-1], values[..., -1] / np.float32(opaque)
    if kinds == (EXTRASAMPLE.ASSOCALPHA,):
        straight = colours / np.maximum(opacity, 1e-6)[..., None]
        return straight.clip(None, opaque).astype(values.dtype), opacity
    # Writers call any fourth band alpha. In real alpha, most of what shows at all is opaque.
    is_alpha = 2 * np.count_nonzero(opacity == 1) >= np.count_nonzero(opacity)
    return (colours, opacity) if is_alpha else (values, None)
