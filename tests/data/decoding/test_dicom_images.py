from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from pydicom import dcmwrite, uid
from pydicom.encaps import encapsulate

from tercel_core.data.decoding.images import read_picture
from tercel_core.errors import InvalidInput, TooLarge
from tests.support.scans import dicom, dicom_dataset, saved

GREY = np.add.outer(np.arange(32), 7 * np.arange(33)).astype("u1")
DEEP = (GREY * (4095 / 255)).round().astype("u2")
COLOUR = np.dstack([GREY, GREY[::-1], 255 - GREY])


def pixels(source, **options):
    return np.asarray(read_picture(source, **options).image)


def compressed(values, syntax, frame, photometric="MONOCHROME2", **options):
    dataset = dicom_dataset(values, photometric, PixelData=encapsulate([frame]), **options)
    dataset.file_meta.TransferSyntaxUID = syntax
    return saved(dataset)


def stored_as(syntax):
    dataset = dicom_dataset(DEEP, bits=12)
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    return saved(dataset)


def window(low, high):
    return {"WindowCenter": (low + high + 1) / 2, "WindowWidth": high - low + 1}


TWINS = {
    "8 bits": lambda: dicom(GREY),
    "12 bits": lambda: dicom(DEEP, bits=12),
    "inverted": lambda: dicom(255 - GREY, "MONOCHROME1"),
    "inverted, 12 bits": lambda: dicom(4095 - DEEP, "MONOCHROME1", 12),
    "inverted and signed": lambda: dicom(-1 - DEEP.astype("i2"), "MONOCHROME1"),
    "rescaled": lambda: dicom(2 * DEEP + 200, RescaleSlope=0.5, RescaleIntercept=-100),
    "windowed": lambda: dicom(GREY.astype("i2") - 100, **window(-100, 155)),
    "inverted window": lambda: dicom(755 - GREY.astype("u2"), "MONOCHROME1", **window(500, 755)),
    "implicit": lambda: stored_as(uid.ImplicitVRLittleEndian),
    "deflated": lambda: stored_as(uid.DeflatedExplicitVRLittleEndian),
    "run length": lambda: stored_as(uid.RLELossless),
    "lossless JPEG": lambda: compressed(
        DEEP, uid.JPEGLosslessSV1, imagecodecs.ljpeg_encode(DEEP, bitspersample=12), bits=12
    ),
    "JPEG-LS": lambda: compressed(DEEP, uid.JPEGLSLossless, imagecodecs.jpegls_encode(DEEP)),
    "JPEG 2000": lambda: compressed(
        DEEP, uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(DEEP, codecformat="J2K")
    ),
}


@pytest.mark.parametrize("form", TWINS)
def test_a_dicom_image_equals_its_plain_twin(form):
    assert np.array_equal(pixels(TWINS[form]())[..., 0], GREY)


def test_a_file_needs_no_preamble(tmp_path):
    dataset = dicom_dataset(GREY)
    del dataset.file_meta
    dcmwrite(tmp_path / "IM1", dataset, implicit_vr=True, little_endian=True)
    assert np.array_equal(pixels(tmp_path / "IM1")[..., 0], GREY)


def test_a_preamble_that_is_a_tiff_header_is_looked_past():
    content = TWINS["inverted"]()
    tags = ImageFileDirectory_v2()
    tags.update({256: 33, 257: 32, 258: 8, 262: 1, 279: GREY.size})
    tags[273] = len(content) - GREY.size - 86  # Pillow adds the header's own length.
    preamble = (b"II*\0\x08\0\0\0" + tags.tobytes(8)).ljust(128, b"\0")
    assert np.array_equal(Image.open(BytesIO(preamble + content[128:])), 255 - GREY)
    assert np.array_equal(pixels(preamble + content[128:])[..., 0], GREY)


def test_colour_and_lossy_files_are_near_their_twins():
    assert np.array_equal(pixels(dicom(COLOUR, "RGB")), COLOUR)
    photo = compressed(COLOUR, uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode(COLOUR), "YBR_FULL")
    deep = imagecodecs.jpeg8_encode(DEEP, bitspersample=12)
    radiograph = compressed(DEEP, uid.JPEGExtended12Bit, deep, bits=12)
    assert np.abs(pixels(photo).astype(int) - COLOUR).mean() < 3
    assert np.abs(pixels(radiograph)[..., 0].astype(int) - GREY).mean() < 1


def test_a_models_range_comes_before_the_files_window():
    assert np.array_equal(pixels(dicom(DEEP, **window(0, 9)), intensity=(0, 4095))[..., 0], GREY)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (compressed(GREY, uid.HTJ2K, b"00"), "High-Throughput JPEG 2000.*export it uncompressed"),
        (compressed(GREY, uid.JPEGLSLossless, imagecodecs.jpegls_encode(GREY[:8])), "another size"),
        (dicom(GREY, Modality="SEG"), "NIfTI or NRRD label map"),
        (dicom(GREY, Rows=None), "no image"),
        (dicom(GREY)[:-99], "export it again"),
    ],
    ids=["syntax", "frame", "outlines", "report", "truncated"],
)
def test_a_refusal_names_its_cause(content, reason):
    with pytest.raises(InvalidInput, match=f"(?s){reason}"):
        read_picture(content)


def test_sizes_are_limited_before_pixels_are_decoded(monkeypatch):
    with pytest.raises(TooLarge):
        read_picture(dicom(GREY, Rows=20_000, Columns=20_000))
    monkeypatch.setattr("tercel_core.data.decoding.dicom_header.MAX_VOXELS", 1000)
    with pytest.raises(InvalidInput, match="inflates to over"):
        read_picture(TWINS["deflated"]())
