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
            leaf = Leaf(rng)
            if label in MARKS:
                # Some leaves are barely marked, so that there are mistakes to look at.
                leaf.mark(label, rng.randint(0 if rng.random() < 0.5 else 1, MARKS[label][2]))
            leaf.turned()[0].save(folder / label / f"{label}-{number:03}.jpg", quality=90)


class Leaf:
    def __init__(self, rng: random.Random) -> None:
        self._rng, self._soil = rng, tuple(rng.randint(130, 190) + tint for tint in (10, 0, -10))
        self._image, self._marks = (
            Image.new("RGB", (SIDE, SIDE), self._soil),
            Image.new("L", (SIDE, SIDE)),
        )
        pen, middle = ImageDraw.Draw(self._image), SIDE / 2
        self._radii = length, breadth = rng.uniform(32, 44), rng.uniform(18, 28)
        green = (rng.randint(40, 90), rng.randint(120, 170), rng.randint(30, 70))
        pen.ellipse((middle - length, middle - breadth, middle + length, middle + breadth), green)
        pen.line((middle - length, middle, middle + length, middle), (150, 190, 110))

    def mark(self, kind: str, count: int) -> None:
        rng, (length, breadth), (colour, radius, _) = self._rng, self._radii, MARKS[kind]
        for _ in range(count):
            turn, reach = rng.uniform(0, math.tau), rng.uniform(0.1, 0.8)
            x, y = length * reach * math.cos(turn), breadth * reach * math.sin(turn)
            where = (SIDE / 2 + x, SIDE / 2 + y), radius * rng.uniform(0.7, 1.3)
            ImageDraw.Draw(self._image).circle(*where, colour)
            ImageDraw.Draw(self._marks).circle(*where, 255)

    def turned(self) -> tuple[Image.Image, Image.Image]:
        """The picture, and the mask of its marks."""
        angle = self._rng.uniform(0, 360)
        image = self._image.rotate(angle, Image.Resampling.BILINEAR, fillcolor=self._soil)
        blur = ImageFilter.GaussianBlur(self._rng.uniform(0, 0.7))
        return image.filter(blur), self._marks.rotate(angle)
