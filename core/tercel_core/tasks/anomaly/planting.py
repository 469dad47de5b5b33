"""Paints a fault on a good image, so that a model can be checked where no real one is at hand."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

# A spot's radius and a scratch's length, as shares of the side, and how much either shows.
RADIUS, LENGTH, CONTRAST = (0.02, 0.08), (0.1, 0.4), (0.25, 0.7)


def planted(pixels: np.ndarray, digest: str) -> np.ndarray:
    """It depends on the image alone, so two models are tried on the same faults."""
    rng, size = np.random.default_rng(list(digest.encode())), np.array(pixels.shape[1::-1])
    pen = ImageDraw.Draw(mask := Image.new("L", size.tolist()))
    middle, angle = rng.uniform(0.25, 0.75, 2) * size, rng.uniform(0, np.pi)
    if rng.random() < 0.5:
        radii = rng.uniform(*RADIUS, 2) * size
        pen.ellipse([*(middle - radii), *(middle + radii)], 255)
    else:
        half = rng.uniform(*LENGTH) * size / 2 * [np.cos(angle), np.sin(angle)]
        pen.line([*(middle - half), *(middle + half)], 255, max(1, round(size.mean() / 100)))
    cover = (
        np.asarray(mask.filter(ImageFilter.BoxBlur(1)))[..., None] / 255 * rng.uniform(*CONTRAST)
    )
    ink = 0 if pixels[int(middle[1]), int(middle[0])].mean() > 64 else 160
    return np.asarray(pixels * (1 - cover) + ink * cover).astype(np.uint8)
