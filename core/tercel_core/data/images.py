"""The one image decoder that checking, training and serving share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tercel_core.errors import InvalidInput, TercelError, TooLarge

Source = Path | bytes
Range = tuple[float, float]

MAX_PIXELS = 100_000_000
# Pillow knows many more, some of which it hands to outside programs.
FORMATS: tuple[str, ...] = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
BACKGROUND = (255, 255, 255)
DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N", "F")
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)

# Our own, stricter limit applies; Pillow's warning would only repeat it in the log.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)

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


@contextmanager
def opened(source: Source) -> Iterator[Image.Image]:
    """The undecoded image. Whatever goes wrong while it is open becomes one of our errors."""
    try:
        with Image.open(_as_file(source), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise _too_many_pixels()
            yield image
    except (TercelError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise _too_many_pixels() from None
    except UnidentifiedImageError:
        if "HEIF" not in FORMATS and _start(source)[4:12] in HEIF_BRANDS:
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
    source: Source, intensity: Range | None = None, at_least: int | None = None
) -> Picture:
    """Decode a whole file.

    `intensity` is the range of 16-bit or float values that maps to black and white. With
    `at_least`, a JPEG may be decoded at a reduced size no smaller than that, which is far quicker.
    """
    with opened(source) as image:
        width, height = image.size
        if at_least:
            image.draft(None, (at_least, at_least))
        reduced = image.size != (width, height)
        sideways = reduced and _orientation(image) in SIDEWAYS_ORIENTATIONS
        upright = turned_upright(image)
        if not reduced:
            width, height = upright.size
        elif sideways:
            width, height = height, width
        if upright.mode not in DEEP_MODES:
            return Picture(_as_rgb(upright), width, height)
        values = np.nan_to_num(np.asarray(upright, np.float32), posinf=0, neginf=0)
        grey = to_bytes(values, intensity or _nominal_range(values, upright.mode))
        return Picture(Image.fromarray(grey).convert("RGB"), width, height, _used_range(values))


def turned_upright(image: Image.Image) -> Image.Image:
    image.load()
    if _orientation(image) in (None, 1):
        return image.copy()
    return ImageOps.exif_transpose(image)


def to_bytes(values: np.ndarray, intensity: Range) -> np.ndarray:
    low, high = intensity
    scaled = (values - low) * (255 / max(high - low, 1e-12))
    return np.asarray(scaled.clip(0, 255).round(), np.uint8)


def _as_file(source: Source) -> Path | BytesIO:
    return BytesIO(source) if isinstance(source, bytes) else source


def _start(source: Source) -> bytes:
    if isinstance(source, bytes):
        return source[:32]
    with source.open("rb") as file:
        return file.read(32)


def _orientation(image: Image.Image) -> int | None:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError):  # Damaged metadata need not cost the pixels.
        return None


def _as_rgb(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    background = Image.new("RGBA", image.size, BACKGROUND)
    return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")


def _nominal_range(values: np.ndarray, mode: str) -> Range:
    """For a model that has no range of its own: the smallest usual scale that holds the values."""
    low, high = min(0.0, float(values.min())), float(values.max())
    if low < 0 and mode == "F":  # No usual scale has negative floats.
        return low, high
    scales = (1, 255, 4095, 65535) if mode == "F" else (255, 4095, 65535)
    return low, next((scale for scale in scales if high <= scale), high)


def _used_range(values: np.ndarray) -> Range:
    # Percentiles, so that a few hot pixels do not darken a whole data set.
    low, high = np.percentile(values.flat[:: max(1, values.size // 1_000_000)], [0.01, 99.99])
    return float(low), float(high)


def _too_many_pixels() -> TooLarge:
    return TooLarge("image_too_large", f"it has over {MAX_PIXELS:,} pixels; reduce or tile it")
