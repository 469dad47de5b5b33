"""Masks that are stored as pictures. Each pixel becomes one number, its code."""

from typing import Literal

import numpy as np
from PIL import Image

from tercel_core.data.decoding.beyond_pillow import has_several_frames
from tercel_core.data.decoding.images import DEEP_MODES, opened, turned_upright
from tercel_core.data.decoding.signatures import Source

# A grey pixel's code is its level. A colour's is this flag and its packed channels.
COLOUR = 1 << 24


def read_mask_image(
    source: Source,
) -> tuple[np.ndarray, Literal["indices", "levels", "lossy"], bool]:
    """The codes, how they are stored, and whether further frames were left unread."""
    with opened(source) as stored:
        is_lossy = stored.format in ("JPEG", "MPO")
        image = turned_upright(stored)
        has_more_frames = has_several_frames(source, stored)
        if image.mode == "P":
            return np.asarray(image), "indices", has_more_frames
        if image.mode in DEEP_MODES:
            codes = np.rint(np.nan_to_num(np.asarray(image))).clip(0, COLOUR - 1).astype(np.int32)
        elif image.mode in ("1", "L"):
            codes = np.asarray(image.convert("L"))
        else:
            codes = packed_colours(image)
    return codes, "lossy" if is_lossy else "levels", has_more_frames


def code_of(value: int | str) -> int:
    """The code of a level, or of a colour that is written as #rrggbb."""
    if isinstance(value, int):
        return value
    red, green, blue = bytes.fromhex(value[1:])
    return red if red == green == blue else COLOUR | int(value[1:], 16)


def value_of(code: int) -> int | str:
    return f"#{code - COLOUR:06x}" if code >= COLOUR else code


def channels_of(codes: np.ndarray) -> np.ndarray:
    packed = np.stack([codes >> 16 & 255, codes >> 8 & 255, codes & 255], -1)
    return np.where((codes >= COLOUR)[..., None], packed, codes[..., None])


def packed_colours(image: Image.Image) -> np.ndarray:
    red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
    if alpha.min() < 255:
        # A shape on a transparent ground: if it is all of one grey, transparency is the mask.
        if red.min() == red.max() == green.max() == blue.max():
            return alpha
        red, green, blue = (band * (alpha >= 128) for band in (red, green, blue))
    is_grey = (red == green) & (green == blue)
    if is_grey.all():
        return red
    packed = COLOUR | red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    return np.where(is_grey, red, packed)
