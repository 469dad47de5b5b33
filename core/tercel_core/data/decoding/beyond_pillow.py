"""What an image file holds that Pillow would drop or cannot open, and who reads it instead."""

from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.MpoImagePlugin import MpoImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import (
    BITSPERSAMPLE,
    PHOTOMETRIC_INTERPRETATION,
    SAMPLESPERPIXEL,
    TiffImageFile,
)

from tercel_core.data.decoding.bands import Bands, read_deep_png
from tercel_core.data.decoding.signatures import Source, format_of

TIFF_GREY, TIFF_RGB = 1, 2
MPO_ENTRIES = 0xB002


def read_without_pillow(source: Source) -> Bands:
    match format_of(source):
        case "dicom":
            from tercel_core.data.decoding import dicom

            return dicom.read_bands(source)
        case "tiff":
            from tercel_core.data.decoding import tiff

            return tiff.read_bands(source)
    raise UnidentifiedImageError


def read_if_misread(source: Source, image: Image.Image) -> Bands | None:
    """Pillow has at most four bands, the fourth as alpha, and only 8 bits of each."""
    if isinstance(image, PngImageFile):
        if image.mode in ("RGB", "RGBA") and str(image.tile[0].args).endswith(";16B"):
            return read_deep_png(source, orientation_of(image))
    elif isinstance(image, TiffImageFile):
        tags = image.tag_v2
        colours, bands = tags.get(PHOTOMETRIC_INTERPRETATION), tags.get(SAMPLESPERPIXEL, 1)
        # Further pages of a grey file may be its other channels.
        is_many_greys = colours == TIFF_GREY and (bands > 1 or image.is_animated)
        is_deep = max(tags.get(BITSPERSAMPLE, (1,))) > 8
        is_beyond_pillow = is_many_greys or (colours == TIFF_RGB and (bands > 3 or is_deep))
        # A DICOM file's preamble may be a TIFF header, which knows nothing of its rescaling.
        if is_beyond_pillow or format_of(source) == "dicom":
            return read_without_pillow(source)
    return None


def has_several_frames(source: Source, image: Image.Image) -> bool:
    """Thumbnails and the levels of a pyramid do not count."""
    try:
        if not getattr(image, "is_animated", False):
            return False
        if isinstance(image, MpoImageFile):
            kinds = (
                entry["Attribute"]["MPType"] for entry in (image.mpinfo or {})[MPO_ENTRIES][1:]
            )
            return not all("Thumbnail" in kind for kind in kinds)
        if image.format == "TIFF":
            from tercel_core.data.decoding import tiff

            return tiff.has_several_frames(source)
    except Exception:  # Damage past the first frame need not cost it.
        return True
    return True


def orientation_of(image: Image.Image) -> int | None:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError):  # Damaged metadata need not cost the pixels.
        return None
