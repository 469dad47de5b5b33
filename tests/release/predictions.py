"""Compares predictions, allowing for another machine's rounding."""

import base64
from io import BytesIO

import numpy as np
from PIL import Image

from tests.release.compare import breaks

TOLERANCE = 0.01
MOST_CHANGED_PIXELS = 0.002


def prediction_breaks(old, new):
    for before, after in zip(old, new, strict=True):
        exact = {key: value for key, value in before.items() if key not in ("mask_png", "areas")}
        yield from breaks(exact, after, before["filename"], TOLERANCE)
        if before.get("mask_png"):
            changed = np.mean(_mask(before) != _mask(after))
            if changed > MOST_CHANGED_PIXELS:
                yield f"{before['filename']}: {changed:.1%} of the mask has changed"


def _mask(prediction):
    return np.asarray(Image.open(BytesIO(base64.b64decode(prediction["mask_png"]))))
