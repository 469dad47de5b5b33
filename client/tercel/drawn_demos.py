"""A small drawn data set for each kind of target."""

import math
import random
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw

from tercel.drawn_leaves import MARKS, SIDE, Leaf, draw_leaves

SEEDS = {"bean": ((120, 60, 45), 12, 7), "pea": ((110, 170, 70), 7, 7)}
CORNERS = 12


def draw_tagged(folder: Path, count: int = 300) -> None:
    rng, rows = random.Random(0), [",".join(["file", *MARKS])]
    for number in range(count):
        leaf, flags = Leaf(rng), [rng.random() < 0.4 for _ in MARKS]
        for (kind, (_, _, most)), is_marked in zip(MARKS.items(), flags, strict=True):
            leaf.mark(kind, rng.randint(1, most) * is_marked)
        _save(leaf.turned()[0], folder / f"leaves/{number}.png")
        rows.append(",".join([f"{number}.png", *(str(int(flag)) for flag in flags)]))
    (folder / "labels.csv").write_text("\n".join(rows))


def draw_counted(folder: Path, count: int = 300) -> None:
    rng, rows = random.Random(0), ["file,spots"]
    for number in range(count):
        (leaf := Leaf(rng)).mark("spot", spots := rng.randint(0, 8))
        _save(leaf.turned()[0], folder / f"leaves/{number}.png")
        rows.append(f"{number}.png,{spots}")
    (folder / "labels.csv").write_text("\n".join(rows))


def draw_faulty(folder: Path, count: int = 200) -> None:
    rng, tested = random.Random(0), max(3, count // 10)
    for place, size in {
        "train/good": count,
        **{f"test/{k}": tested for k in ("good", *MARKS)},
    }.items():
        for number in range(size):
            leaf, kind = Leaf(rng), place.partition("/")[2]
            if kind in MARKS:
                leaf.mark(kind, rng.randint(1, MARKS[kind][2]))
            image, mask = leaf.turned()
            _save(image, folder / place / f"{number}.png")
            if kind in MARKS:
                _save(mask, folder / f"ground_truth/{kind}/{number}_mask.png")


def draw_seeds(folder: Path, count: int = 100) -> None:
    """Some touch. Their outlines are YOLO's polygons, which give boxes and masks too."""
    rng = random.Random(0)
    (folder / "labels").mkdir(parents=True)
    for number in range(count):
        image = Image.new("RGB", (SIDE, SIDE), tuple(rng.randint(200, 230) for _ in range(3)))
        lines, middles = [], list[complex]()
        for _ in range(rng.randint(3, 12)):
            middle = complex(rng.uniform(12, SIDE - 12), rng.uniform(12, SIDE - 12))
            if all(abs(middle - other) > 16 for other in middles):
                middles.append(middle)
                lines.append(_seed(ImageDraw.Draw(image), middle, rng))
        _save(image, folder / f"images/{number}.png")
        (folder / f"labels/{number}.txt").write_text("\n".join(lines))
    (folder / "data.yaml").write_text(f"names: [{', '.join(SEEDS)}]\n")


def _seed(pen: ImageDraw.ImageDraw, middle: complex, rng: random.Random) -> str:
    kind, turn = rng.randrange(len(SEEDS)), 1j ** rng.uniform(0, 2)
    colour, length, breadth = list(SEEDS.values())[kind]
    angles = (math.tau * corner / CORNERS for corner in range(CORNERS))
    points = [middle + turn * complex(length * math.cos(a), breadth * math.sin(a)) for a in angles]
    fill = tuple(part + rng.randint(-20, 20) for part in colour)
    # Pillow counts from a pixel's middle, and annotations from its corner.
    pen.polygon([(point.real - 0.5, point.imag - 0.5) for point in points], fill, (60, 50, 30))
    return " ".join([str(kind), *(f"{p.real / SIDE:.4f} {p.imag / SIDE:.4f}" for p in points)])


def _save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


# Each may also be given how many images to draw; for leaves, of each class.
DRAWERS: dict[str, Callable[..., None]] = {
    "tags": draw_leaves,
    "tag_sets": draw_tagged,
    "numbers": draw_counted,
    "heat_maps": draw_faulty,
    **dict.fromkeys(("boxes", "masks", "instances"), draw_seeds),
}
