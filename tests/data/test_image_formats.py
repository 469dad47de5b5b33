"""Every sample file, against ImageMagick."""

import subprocess
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from tercel_core.data.decoding.images import read_picture
from testkit.programs import program
from tests.support.missing import lacks

# The mean difference in levels. Decoders of lossy formats enlarge the colour planes differently.
TOLERANCE = {".heif": 1.5, ".avif": 1.5}
ROUNDING = 0.6
UNCOMPRESSED = ("-define", "png:compression-level=0", "-define", "png:compression-filter=0")


def has_imagemagick():
    if not (convert := program("convert")):
        return False
    # Other programs go by that name too.
    answer = subprocess.run([convert, "-version"], capture_output=True, check=False)
    return answer.stdout.startswith(b"Version: ImageMagick")


def decoded_elsewhere(path, scratch):
    if path.name == "10ct_32bit_128.tiff":  # ImageMagick refuses it. Its floats lie bare in it.
        grey = np.fromfile(path, "<f4", 128 * 128, offset=8).reshape(128, 128, 1)
        return ((grey - grey.min()) / np.ptp(grey) * 255).repeat(3, 2)
    if path.suffix == ".heif":  # ImageMagick 6 drops its transparency.
        subprocess.run([program("heif-convert"), path, path := scratch / "a.png"], check=True)
    # A PNG's gamma is left alone, as training libraries do.
    space = ["-set", "colorspace"] if path.suffix == ".png" else ["-colorspace"]
    options = ["-auto-orient", *space, "sRGB", "-depth", "8", *UNCOMPRESSED, "PNG32:-"]
    written = subprocess.check_output([program("convert"), f"{path}[0]", *options])
    pixels = np.asarray(Image.open(BytesIO(written)), float)
    return 255 - (255 - pixels[..., :3]) * pixels[..., 3:] / 255


@pytest.mark.parametrize("folder", ["avif", "exif-orientation", "heif", "pillow", "pngsuite"])
def test_every_file_decodes_as_another_decoder_has_it(real_data, folder, tmp_path):
    if not (has_imagemagick() and program("heif-convert")):
        lacks("ImageMagick and heif-convert")
    paths = sorted((real_data / "image-formats" / folder).iterdir())
    differences = {}
    for path in (path for path in paths if path.stem != "LICENSE"):
        full_scale = None if "32bit" in path.name else (0, 65535)
        ours = np.asarray(read_picture(path, intensity=full_scale).image)
        theirs = decoded_elsewhere(path, tmp_path)
        difference = np.abs(ours - theirs).mean() if ours.shape == theirs.shape else 255
        differences[path.name] = difference * (difference > TOLERANCE.get(path.suffix, ROUNDING))
    assert len(differences) >= 3
    assert {name: wrong for name, wrong in differences.items() if wrong} == {}
