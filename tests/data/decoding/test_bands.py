from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tercel_core.data.decoding.images import read_picture
from tests.support.data import encoded, noisy
from tests.support.reading import found, read
from tests.support.scans import as_tiff, dicom, write

PHOTO = np.asarray(noisy("red", np.random.default_rng(0)))
TWELVE_BITS = (PHOTO * (4095 / 255)).round().astype("u2")
INFRARED = PHOTO[..., :1] // 2 + 20
LEFT_HALF = np.broadcast_to(np.arange(PHOTO.shape[1])[:, None] < 20, INFRARED.shape)


def pixels(source, **options):
    return np.asarray(read_picture(source, **options).image)


def with_band(band, kind, colours=PHOTO):
    values = np.dstack([colours, band.astype(colours.dtype)])
    return as_tiff(values, photometric="rgb", extrasamples=[kind])


def classes_of(folder, contents, suffix):
    names = (f"{'ab'[n % 2]}/{n}{suffix}" for n in range(len(contents)))
    return read(write(folder, dict(zip(names, contents, strict=True))))


DEEP = {
    "png": imagecodecs.png_encode(TWELVE_BITS),
    "16-bit png": imagecodecs.png_encode(PHOTO.astype("u2") * 257),
    "tiff": as_tiff(TWELVE_BITS, compression="lzw", predictor=True),
    "planes": as_tiff(np.moveaxis(TWELVE_BITS, 2, 0), photometric="rgb", planarconfig="separate"),
    "floats": as_tiff(PHOTO / np.float32(255), photometric="rgb"),
    "channels": as_tiff(np.moveaxis(TWELVE_BITS, 2, 0), imagej=True, metadata={"axes": "CYX"}),
    "turned": as_tiff(np.rot90(TWELVE_BITS), extratags=[(274, "H", 1, 6)]),
}


@pytest.mark.parametrize("form", DEEP)
def test_deep_colour_equals_its_8_bit_twin(form):
    picture = read_picture(DEEP[form])
    assert np.array_equal(picture.image, PHOTO)
    assert (picture.has_more_frames, picture.has_extra_bands) == (False, False)


def test_a_data_set_of_deep_colour_has_one_scale_so_a_dark_image_stays_dark(tmp_path):
    contents = [imagecodecs.png_encode(TWELVE_BITS // n) for n in (1, 2, 3, 4, 5, 32)]
    manifest = classes_of(tmp_path, contents, ".png")
    assert manifest.intensity == (0, 4095)
    assert pixels(contents[-1], intensity=manifest.intensity).max() <= 8


@pytest.mark.parametrize(
    "content",
    [
        with_band(INFRARED, "unassalpha"),
        with_band(INFRARED * LEFT_HALF, "unassalpha"),
        with_band(LEFT_HALF * 255, "unspecified"),
        with_band(INFRARED, "unassalpha", TWELVE_BITS),
        as_tiff(np.dstack([TWELVE_BITS] * 3), photometric="minisblack", planarconfig="contig"),
    ],
    ids=["called alpha", "with no data", "unspecified", "deep", "nine bands"],
)
def test_a_band_that_is_no_alpha_leaves_the_colours_alone(content):
    picture = read_picture(content)
    assert np.array_equal(picture.image, PHOTO)
    assert picture.has_extra_bands


@pytest.mark.parametrize(
    "content",
    [
        with_band(LEFT_HALF * 255, "unassalpha"),
        with_band(LEFT_HALF * 255, "assocalpha", PHOTO * LEFT_HALF),
        imagecodecs.png_encode(np.dstack([TWELVE_BITS, LEFT_HALF * np.uint16(65535)])),
    ],
    ids=["straight", "premultiplied", "deep"],
)
def test_real_alpha_goes_over_white(content):
    picture = read_picture(content)
    assert np.array_equal(picture.image, np.where(LEFT_HALF, PHOTO, 255))
    assert not picture.has_extra_bands


def test_a_model_of_the_first_decoder_sees_what_it_learnt_from():
    assert np.array_equal(pixels(DEEP["png"], intensity=(0, 9), decoder=1), TWELVE_BITS >> 8)
    as_png = encoded(Image.fromarray(np.dstack([PHOTO, INFRARED])))
    assert np.array_equal(pixels(with_band(INFRARED, "unassalpha"), decoder=1), pixels(as_png))


def test_a_check_counts_unused_frames_and_bands_but_not_thumbnails(tmp_path):
    first, second = Image.fromarray(PHOTO), Image.fromarray(255 - PHOTO)
    formats = ("GIF", "PNG", "WEBP", "TIFF", "MPO")
    animated = [encoded(first, f, save_all=True, append_images=[second]) for f in formats]
    with tifffile.TiffWriter(pyramid := BytesIO()) as writer:
        writer.write(PHOTO)
        writer.write(PHOTO[::2, ::2], subfiletype=1)
    others = [dicom(np.stack([PHOTO] * 2), "RGB"), with_band(INFRARED, "unassalpha")]
    plain = [pyramid.getvalue(), dicom(PHOTO, "RGB"), encoded(first, "GIF")]
    findings = found(classes_of(tmp_path, animated + others + plain, ""))
    assert sorted(findings["several_frames"]) == ["a/0", "a/2", "a/4", "b/1", "b/3", "b/5"]
    assert findings["extra_bands"] == ["a/6"]
    assert "unreadable_files" not in findings
