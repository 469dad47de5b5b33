"""A pydicom plugin for the kinds of JPEG that Pillow lacks. pydicom's own for them is GPL."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder

CODECS = {
    uid.JPEGExtended12Bit: "jpeg8_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
}
# pydicom looks for this name and the next.
DECODER_DEPENDENCIES = dict.fromkeys(CODECS, ("imagecodecs",))


def is_available(syntax: uid.UID) -> bool:
    return syntax in CODECS


def decode_frame(content: bytes, runner: Any) -> bytes:
    shape = (runner.rows, runner.columns, runner.samples_per_pixel)
    codec, options = CODECS[runner.transfer_syntax], {}
    if codec == "jpeg8_decode" and shape[2] == 3:  # pydicom converts the colours itself.
        space = "RGB" if runner.photometric_interpretation == "RGB" else "YCbCr"
        options = {"colorspace": space, "outcolorspace": space}
    runner.set_option("planar_configuration", 0)
    # With a buffer to fill, a frame that claims another size than its file fails at once.
    for bits in dict.fromkeys((runner.bits_allocated, 8)):
        try:
            out = np.empty(shape[: 2 + (shape[2] > 1)], f"u{bits // 8}")
            frame = getattr(imagecodecs, codec)(content, out=out, **options)
        except ValueError:
            continue
        return bytes(frame.astype(f"<u{runner.bits_allocated // 8}").tobytes())
    raise ValueError("a frame has another size than its file states")


for _syntax in CODECS:
    get_decoder(_syntax).add_plugin("imagecodecs", (__name__, decode_frame.__name__))
