"""The one image decoder that checking, training and serving share."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from tercel_core.data.decoding.bands import Bands
from tercel_core.data.decoding.beyond_pillow import (
    has_several_frames,
    orientation_of,
    read_if_misread,
    read_without_pillow,
)
from tercel_core.data.decoding.intensity import Range
from tercel_core.data.decoding.limits import MAX_PIXELS, too_many_pixels
from tercel_core.data.decoding.signatures import Source, format_of
from tercel_core.errors import InvalidInput, TercelError

# A model stores the version that it learnt with, and is served by it. Version 1 keeps the high byte
# of 16-bit colour, and takes a TIFF's fourth band for alpha whenever the file says so.
DECODER = 2
# Pillow knows many more, some of which it hands to outside programs.
FORMATS: tuple[str, ...] = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
BACKGROUND = (255, 255, 255)
DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N", "F")
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)


# Our own, stricter limit applies; Pillow's warning would only repeat it in the log.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)
# Pillow logs an error for each TIFF of many bands, which tifffile then reads.
logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)

try:
    from pi_heif import register_heif_opener
except ImportError:  # An extra, as its wheels bundle LGPL libraries.
    pass
else:
    register_heif_opener()
    FORMATS += ("HEIF",)


@dataclass(frozen=True)
class Picture:
    """Upright 8-bit RGB pixels, which may be fewer than the file's `width` and `height`."""

    image: Image.Image
    width: int
    height: int
    deep_range: Range | None = None
    # What the file holds beyond these pixels.
    has_more_frames: bool = False
    has_extra_bands: bool = False
    patient: str = ""
    pixel_area: float | None = None


@contextmanager
def opened(source: Source) -> Iterator[Image.Image]:
    """The undecoded image. Whatever goes wrong while it is open becomes one of our errors."""
    with _our_errors(source), _open(source) as image:
        yield image


@contextmanager
def _our_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except (TercelError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise too_many_pixels() from None
    except UnidentifiedImageError:
        if "HEIF" not in FORMATS and format_of(source) == "heif":
            raise InvalidInput(
                "unreadable_image", "it is HEIC; install 'tercel[heic]', or save it as JPEG"
            ) from None
        raise InvalidInput(
            "unreadable_image",
            "it is not an image that can be read; save it as JPEG, PNG, WebP, AVIF, TIFF or BMP",
        ) from None
    except Exception as error:  # Decoders raise nearly anything on damaged bytes.
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise InvalidInput(
            "unreadable_image", f"it could not be decoded ({reason}); copy or export it again"
        ) from None


def read_picture(
    source: Source,
    intensity: Range | None = None,
    at_least: int | None = None,
    decoder: int = DECODER,
) -> Picture:
    """Decode a whole file, or the first of its frames.

    `intensity` is the range of 16-bit or float values that maps to black and white. With
    `at_least`, a JPEG may be decoded at a reduced size no smaller than that, which is far quicker.
    """
    with _our_errors(source):
        try:
            image = _open(source)
        except UnidentifiedImageError:
            return _of_bands(read_without_pillow(source), intensity)
        with image:
            if decoder > 1 and (bands := read_if_misread(source, image)):
                return _of_bands(bands, intensity)
            width, height = image.size
            if at_least:
                image.draft(None, (at_least, at_least))
            reduced = image.size != (width, height)
            sideways = reduced and orientation_of(image) in SIDEWAYS_ORIENTATIONS
            upright = turned_upright(image)
            if not reduced:
                width, height = upright.size
            elif sideways:
                width, height = height, width
            has_more = has_several_frames(source, image)
            if upright.mode in DEEP_MODES:
                return _of_bands(_bands_of(upright, has_more), intensity)
            return Picture(_as_rgb(upright), width, height, has_more_frames=has_more)


def read_bands(source: Source) -> Bands:
    """The values as they are stored, for a picture that is a channel of a scan."""
    with _our_errors(source):
        try:
            image = _open(source)
        except UnidentifiedImageError:
            return read_without_pillow(source)
        with image:
            return read_if_misread(source, image) or _bands_of(
                turned_upright(image), has_several_frames(source, image)
            )


def turned_upright(image: Image.Image) -> Image.Image:
    image.load()
    if orientation_of(image) in (None, 1):
        return image.copy()
    return ImageOps.exif_transpose(image)


def _open(source: Source) -> Image.Image:
    image = Image.open(BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise too_many_pixels()
    return image


def _bands_of(image: Image.Image, has_more_frames: bool) -> Bands:
    is_grey = image.mode in ("1", "L")
    if image.mode not in DEEP_MODES:
        image = image.convert("L") if is_grey else _as_rgb(image)
    return Bands(
        np.atleast_3d(np.asarray(image)),
        has_more_frames=has_more_frames,
        is_float=image.mode == "F",
    )


def _of_bands(bands: Bands, intensity: Range | None) -> Picture:
    image, deep_range = bands.rendered(intensity)
    return Picture(
        _as_rgb(image),
        *image.size,
        deep_range,
        bands.has_more_frames,
        bands.has_extra_bands,
        bands.patient,
        bands.pixel_area,
    )


def _as_rgb(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    background = Image.new("RGBA", image.size, BACKGROUND)
    return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
