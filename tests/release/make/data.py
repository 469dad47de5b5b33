"""Drawn data for each task, and a tiny backbone's weights."""

import numpy as np
from PIL import Image, ImageDraw

from tests.release.seeded import save_seeded_weights

COLOURS = {"blight": (200, 50, 50), "healthy": (50, 200, 50), "rust": (50, 50, 200)}
WIDTH, HEIGHT = 64, 48


def draw_all(folder):
    rng = np.random.default_rng(0)
    _draw_classes(folder / "data/leaves", rng)
    _draw_boxes(folder / "data/boxes", rng)
    _draw_masks(folder / "data/masks", rng)
    save_seeded_weights("test_efficientnet", folder / "weights")


def _background(rng):
    blocks = rng.integers(70, 150, (HEIGHT // 8, WIDTH // 8, 3), np.uint8)
    return Image.fromarray(blocks).resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)


def _place(rng, half):
    width, height = rng.integers(16, 26, 2)
    left = half * WIDTH // 2 + rng.integers(WIDTH // 2 - width)
    top = rng.integers(HEIGHT - height)
    return [int(n) for n in (left, top, left + width, top + height)]


def _save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def _draw_classes(folder, rng):
    """With no given split, and a quarter of one class in another's colour."""
    for label in COLOURS:
        for number in range(16):
            image = _background(rng)
            colour = COLOURS["rust" if label == "blight" and number % 4 == 0 else label]
            for half in (0, 1):
                ImageDraw.Draw(image).ellipse(_place(rng, half), colour)
            _save(image, folder / label / f"{number}.png")


def _draw_boxes(folder, rng):
    for split, count in {"train": 12, "val": 2, "test": 2}.items():
        (folder / split / "labels").mkdir(parents=True)
        for number in range(count):
            image, lines = _background(rng), []
            for half, index in enumerate(rng.permutation(2)):
                left, top, right, bottom = box = _place(rng, half)
                ImageDraw.Draw(image).rectangle(box, list(COLOURS.values())[index])
                centre = (left + right) / 2 / WIDTH, (top + bottom) / 2 / HEIGHT
                size = (right - left) / WIDTH, (bottom - top) / HEIGHT
                lines.append(" ".join(map(str, (index, *centre, *size))))
            _save(image, folder / split / f"images/{number}.png")
            (folder / split / f"labels/{number}.txt").write_text("\n".join(lines))
    (folder / "data.yaml").write_text("names: [blight, healthy]\n")


def _draw_masks(folder, rng):
    for number in range(14):
        image, mask = _background(rng), Image.new("L", (WIDTH, HEIGHT))
        for half, index in enumerate(rng.permutation(2)):
            box = _place(rng, half)
            ImageDraw.Draw(image).ellipse(box, list(COLOURS.values())[index])
            ImageDraw.Draw(mask).ellipse(box, int(index) + 1)
        _save(image, folder / f"images/{number}.png")
        _save(mask, folder / f"masks/{number}.png")
