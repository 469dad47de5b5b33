"""Data sets for other tasks, made of the coffee leaves, to try the defaults on unlike images."""

import csv
import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks import common

PILES, PILE_SIZE, FEWEST_SEEN_PIXELS = 170, (480, 360), 600


def healthy_leaves(source: Path, target: Path) -> Path:
    """Healthy leaves are the good parts, and those of the lowest severity the faulty ones."""
    with (source / "labels.csv").open() as file:
        rows = np.random.default_rng(0).permutation(list(csv.DictReader(file)))
    good = [row["id"] for row in rows if row["predominant_stress"] == "0"]
    mild = [row["id"] for row in rows if row["severity"] == "1"]
    for place, names in {
        "train/good": good[70:],
        "test/good": good[:70],
        "test/mild": mild[:70],
    }.items():
        (target / place).mkdir(parents=True)
        for name in names:
            shutil.copyfile(source / f"leaf/{name}.jpg", target / place / f"{name}.jpg")
    return target


def piled_leaves(source: Path, target: Path) -> Path:
    """One to five large leaves that cover each other, on photos. None is used twice."""
    rng = np.random.default_rng(0)
    leaves = iter(rng.permutation(sorted((source / "leaf").iterdir())))
    grounds = rng.permutation(sorted((common.real_data("groceries") / "train").glob("*/*")))
    for folder in ("images", "masks"):
        (target / folder).mkdir(parents=True)
    for number, ground in enumerate(grounds[:PILES]):
        image, mask = Image.open(ground).convert("RGB").resize(PILE_SIZE), Image.new("L", PILE_SIZE)
        for value in range(1, rng.integers(2, 7)):
            length = int(rng.uniform(160, 320))
            leaf = _cut_out(next(leaves)).resize((length, length // 2))
            leaf = leaf.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, expand=True)
            corner = (rng.uniform(0.2, 0.8, 2) * PILE_SIZE - np.divide(leaf.size, 2)).astype(int)
            image.paste(leaf, corner.tolist(), leaf)
            mask.paste(
                value, corner.tolist(), leaf.getchannel("A").point(lambda a: 255 * (a > 127))
            )
        numbers = np.asarray(mask)
        is_seen = np.bincount(numbers.ravel())[numbers] >= FEWEST_SEEN_PIXELS
        image.save(target / f"images/{number}.jpg", quality=90)
        Image.fromarray(numbers * is_seen).save(target / f"masks/{number}.png")
    return target


def _cut_out(path: Path) -> Image.Image:
    """The leaves lie on white paper, so they are the largest patch of strong colour."""
    image = Image.open(path).convert("RGB")
    pieces, _ = ndimage.label(np.asarray(image.convert("HSV"))[..., 1] > 70)
    largest = 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
    image.putalpha(Image.fromarray(ndimage.binary_fill_holes(pieces == largest)).convert("L"))
    return image
