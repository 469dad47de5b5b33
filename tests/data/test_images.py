import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tercel_core.data.decoding.images import read_picture
from tercel_core.errors import InvalidInput, TercelError, TooLarge
from tests.support.data import encoded, noisy

PHOTO = noisy("red", np.random.default_rng(0))
# How a camera stores the scene under each orientation.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def pixels(source, **options):
    return np.asarray(read_picture(source, **options).image)


def stored_as(orientation, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(PHOTO.transpose(STORED[orientation]), format, exif=exif)


@pytest.mark.parametrize("orientation", STORED)
def test_images_come_out_upright_with_their_upright_size(orientation):
    assert np.array_equal(pixels(stored_as(orientation, "PNG")), PHOTO)
    assert np.array_equal(pixels(stored_as(orientation, "TIFF")), PHOTO)
    reduced = read_picture(stored_as(orientation, "JPEG"), at_least=8)
    assert (reduced.width, reduced.height, reduced.image.size) == (40, 32, (10, 8))


def test_a_16_bit_image_equals_its_8_bit_twin():
    grey = np.asarray(PHOTO.convert("L"))
    deep = encoded(Image.fromarray(grey.astype(np.uint16) * 257))
    assert np.array_equal(pixels(deep)[..., 0], grey)


def test_a_stored_range_rescales_deep_images():
    deep = encoded(Image.fromarray(np.array([[1000, 1400, 2000, 9000]], np.uint16)))
    assert pixels(deep, intensity=(1000, 2000))[0, :, 0].tolist() == [0, 102, 255, 255]


def test_transparency_goes_over_white_and_cmyk_is_converted():
    assert pixels(encoded(Image.new("RGBA", (2, 2), (9, 9, 9, 0))))[0, 0].tolist() == [255] * 3
    assert np.array_equal(pixels(encoded(PHOTO.convert("CMYK"), "TIFF")), PHOTO)


@pytest.mark.parametrize("content", [b"", b"<html>", encoded(PHOTO, "JPEG")[:-200]])
def test_empty_foreign_and_truncated_files_are_refused(content):
    with pytest.raises(InvalidInput):
        read_picture(content, at_least=1)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png = encoded(PHOTO)
    with pytest.raises(TooLarge):
        read_picture(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


@given(
    st.sampled_from(["PNG", "JPEG", "TIFF", "GIF", "WEBP"]),
    st.integers(0, 150),
    st.binary(max_size=8),
)
def test_damaged_bytes_give_a_picture_or_our_error(format, position, noise):
    content = encoded(PHOTO, format)
    try:
        picture = read_picture(content[:position] + noise + content[position + len(noise) :])
    except TercelError:
        return
    assert picture.image.mode == "RGB"


def test_real_photos_in_all_orientations_are_near_twins(real_data):
    files = sorted((real_data / "image-formats/exif-orientation").glob("*.jpg"))
    first, *others = [pixels(path, at_least=100).astype(float) for path in files]
    assert len(others) == 7
    assert max(np.abs(other - first).mean() for other in others) < 5
