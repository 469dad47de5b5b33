import numpy as np
import pytest
from PIL import Image

from testkit.reference_dice import png_mask
from tests.support import scans
from tests.support.data import UPRIGHT, encoded, rotated_webp

FILES = {
    "a.tif": lambda: encoded(Image.fromarray(UPRIGHT), "TIFF"),
    "deep.png": lambda: encoded(Image.fromarray(UPRIGHT.astype("u2") * 16)),
    "rotated.webp": rotated_webp,
    "a.dcm": lambda: scans.dicom(255 - UPRIGHT, "MONOCHROME1"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_preview_has_the_decoded_pixels_and_changes_nothing_else(tercel, trained, tmp_path, name):
    (path := tmp_path / name).write_bytes(FILES[name]())
    (answer,) = tercel.predict("shared", path, preview=True).json()["predictions"]
    preview = answer.pop("preview")
    assert [answer] == tercel.predict("shared", path).json()["predictions"]
    assert preview["aspect"] == answer["width"] / answer["height"] == 32 / 48
    (only,) = preview["slices"]
    assert np.abs(png_mask(only["image_jpeg"]).mean(2) - UPRIGHT).max() < 8


def test_previews_are_bounded_in_size_and_number(tercel, trained, colours, tmp_path):
    Image.new("RGB", (4096, 64)).save(wide := tmp_path / "wide.jpg")
    (broken := tmp_path / "broken.png").write_text("no image")
    files = wide, broken, *[colours / "test/red/0.png"] * 9
    answers = tercel.predict("shared", *files, preview=True).json()["predictions"]
    assert ["preview" in answer for answer in answers] == [True, False, *[True] * 8, False]
    assert png_mask(answers[0]["preview"]["slices"][0]["image_jpeg"]).shape == (32, 2048, 3)
