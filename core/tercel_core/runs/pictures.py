"""Draws checked samples when someone asks to see them."""

import time
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO

import numpy as np
from PIL import Image

from tercel_core.data.decoding.grid import plain_nifti
from tercel_core.data.labelled import Decoded
from tercel_core.errors import TercelError
from tercel_core.runs.reread import CheckedFiles
from tercel_core.spec.samples import SMALL_SIDE, PictureOrder

# How long a worker goes on with pictures that nobody waits for yet.
AHEAD_SECONDS = 2.0
LOSSLESS_PIXELS, LONGEST_JPEG_SIDE = 2**18, 65_500


def draw_pictures(files: CheckedFiles, order: PictureOrder) -> Iterator[tuple[str, bytes]]:
    """Each picture's name and file, the one that is waited for first."""
    manifest, samples = files.some(order.numbers)
    deadline = time.monotonic() + AHEAD_SECONDS

    def drawn(number: int) -> Iterator[tuple[str, bytes]]:
        sample = samples[number]
        decoded = files.decode(sample, manifest, SMALL_SIDE if order.is_small else None)
        if order.is_whole_volume and decoded.mask is not None:
            encode = decoded.scan.grid.encode_mask if decoded.scan.grid else plain_nifti
            yield order.name_of("volume", number, None), encode(decoded.mask)
            return
        slices = [
            None if sample.target is None else files.task.describe(sample, manifest).get("slice")
        ]
        if order.slice is not None:
            slices = np.argsort(abs(np.arange(decoded.scan.shape[0]) - order.slice)).tolist()
        for position, slice in enumerate(slices):
            if position and time.monotonic() > deadline:
                return
            image, mask = slice_of(decoded, slice, SMALL_SIDE if order.is_small else None)
            yield order.name_of("image", number, slice), encoded(image, order.is_small)
            if mask:
                yield order.name_of("mask", number, slice), _saved(mask, "PNG", compress_level=3)

    first, *others = samples
    yield from drawn(first)
    for number in others:
        if time.monotonic() < deadline:
            with suppress(TercelError):  # Its own request will say what is wrong.
                yield from drawn(number)


def slice_of(
    decoded: Decoded, slice: int | None, side: int | None
) -> tuple[Image.Image, Image.Image | None]:
    """The image and the mask, no longer than `side`. `slice` is as the file counts it."""
    scan = decoded.scan
    index = scan.grid.slice_number(slice) if scan.grid and slice is not None else slice or 0
    image = decoded.picture(index)
    if side:
        image.thumbnail((side, side))
    if decoded.mask is None:
        return image, None
    return image, Image.fromarray(decoded.mask[index]).resize(image.size, Image.Resampling.NEAREST)


def encoded(image: Image.Image, is_small: bool) -> bytes:
    is_lossless = not is_small and image.width * image.height <= LOSSLESS_PIXELS
    if is_lossless or max(image.size) > LONGEST_JPEG_SIDE:
        return _saved(image.convert("RGB"), "PNG", compress_level=1)
    return _saved(image.convert("RGB"), "JPEG", quality=90, subsampling=0)


def _saved(image: Image.Image, format: str, **options: int) -> bytes:
    image.save(file := BytesIO(), format, **options)
    return file.getvalue()
