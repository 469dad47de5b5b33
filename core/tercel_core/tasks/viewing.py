"""Encodes decoded pixels for a viewer, which a browser could not get from most files itself."""

import base64
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Sample
from tercel_core.spec.layers import Layers, Slice
from tercel_core.tasks.architecture import ModelSettings
from tercel_core.tasks.drawing import PICTURE_SIDE
from tercel_core.tasks.scorer import MakeLayers


@dataclass(frozen=True)
class Detail:
    """The longest side of a slice, and the most pixels in all slices together."""

    side: int
    pixels: int


# A review stores many, and a preview is sent once.
FOR_REVIEW, FOR_PREVIEW = Detail(1024, 2**23), Detail(2048, 2**25)
SMALL_PIXELS = 128**2


def image_layers(source: Source, settings: ModelSettings, detail: Detail) -> Layers:
    picture = read_picture(source, settings.intensity, detail.side, settings.decoder)
    picture.image.thumbnail((detail.side, detail.side))
    only = Slice(image_jpeg=jpeg_text(picture.image))
    return Layers(aspect=picture.width / picture.height, slices=[only])


def beyond_thumbnail(sample: Sample[Any], settings: ModelSettings) -> MakeLayers | None:
    """None where the thumbnail has all the image's pixels."""
    if max(sample.shape, default=0) <= PICTURE_SIDE:
        return None
    return lambda: image_layers(sample.path, settings, FOR_REVIEW)


def jpeg_text(image: Image.Image) -> str:
    # A small image is shown enlarged, where JPEG's artefacts would pass for texture.
    quality = 97 if image.width * image.height <= SMALL_PIXELS else 85
    image.save(file := BytesIO(), "JPEG", quality=quality, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()


def png_text(mask: np.ndarray) -> str:
    Image.fromarray(mask).save(file := BytesIO(), "PNG", compress_level=3)
    return base64.b64encode(file.getvalue()).decode()
