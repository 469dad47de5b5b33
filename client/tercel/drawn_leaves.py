"""Draws a small data set of leaves, so that the demo needs no download."""

import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

CLASSES = ("healthy", "rust", "spot")
SIDE = 96
MARKS = {"rust": ((190, 110, 30), 1.5, 14), "spot": ((55, 40, 25), 4.0, 4)}


def draw_leaves(folder: Path, per_class: int = 100, seed: int = 0) -> None:
    rng = random.Random(seed)
    for label in CLASSES:
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            _leaf(label, rng).save(folder / label / f"{label}-{number:03}.jpg", quality=90)


def _leaf(label: str, rng: random.Random) -> Image.Image:
    soil = tuple(rng.randint(130, 190) + tint for tint in (10, 0, -10))
    image = Image.new("RGB", (SIDE, SIDE), soil)
    pen, middle = ImageDraw.Draw(image), SIDE / 2
    length, breadth = rng.uniform(32, 44), rng.uniform(18, 28)
    green = (rng.randint(40, 90), rng.randint(120, 170), rng.randint(30, 70))
    pen.ellipse((middle - length, middle - breadth, middle + length, middle + breadth), green)
    pen.line((middle - length, middle, middle + length, middle), (150, 190, 110))
    if label in MARKS:
        colour, radius, most = MARKS[label]
        # Some leaves are barely marked, so that there are mistakes to look at.
        for _ in range(rng.randint(0 if rng.random() < 0.5 else 1, most)):
            turn, reach = rng.uniform(0, math.tau), rng.uniform(0.1, 0.8)
            x, y = length * reach * math.cos(turn), breadth * reach * math.sin(turn)
            pen.circle((middle + x, middle + y), radius * rng.uniform(0.7, 1.3), colour)
    turned = image.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, fillcolor=soil)
    return turned.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.7)))
