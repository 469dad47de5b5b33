"""Small generated data sets and the specs that train on them in a second."""

from io import BytesIO

import numpy as np
from PIL import ExifTags, Image

COLOURS = {"red": (200, 50, 50), "green": (50, 200, 50), "blue": (50, 50, 200), "grey": (120,) * 3}


def noisy(colour, rng, size=(40, 32)):
    pixels = rng.normal(COLOURS[colour], 25, (size[1], size[0], 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def paint_classes(folder, count, classes=("red", "green", "blue"), seed=0):
    rng = np.random.default_rng([seed, *str(folder.name).encode()])
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            noisy(name, rng).save(folder / name / f"{number}.png")
    return folder


def encoded(image, format="PNG", **options):
    file = BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


# Bright in its top left corner, and higher than wide.
UPRIGHT = np.pad(np.full((16, 16), 255, "u1"), ((0, 32), (0, 16)))


def rotated_webp():
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    return encoded(Image.fromarray(np.rot90(UPRIGHT)), "WEBP", exif=exif, lossless=True)


def quick_spec(folder, network=None, train=None, **top):
    return {
        "dataset": {"path": str(folder)},
        "network": {"backbone": "test_resnet", "pretrained": False, **(network or {})},
        "train": {"epochs": 6, "image_size": 32, "batch_size": 12, "lr": 3e-3, **(train or {})},
        **top,
    }


MARKUP, FORMULA = "<img src=x onerror=alert(1)>", "=1+1"
MISLABELLED = {
    f"train/{FORMULA}/<b>red.png": MARKUP,
    f"val/{FORMULA}/@SUM(1) <script>alert(2).png": MARKUP,
}


def paint_awkward_classes(folder):
    """Classes and files whose names are markup or formulas, with two red images among the green."""
    for seed, (split, count) in enumerate({"train": 24, "val": 8, "test": 4}.items()):
        paint_classes(folder / split, count, seed=seed)
        (folder / split / "red").rename(folder / split / MARKUP)
        (folder / split / "green").rename(folder / split / FORMULA)
    for name in MISLABELLED:
        (folder / name.partition("/")[0] / MARKUP / "0.png").rename(folder / name)
    return folder


# Merged into a spec, it trains on the `weights_folder` fixture's backbone in a second.
QUICK = {
    "network": {"backbone": "test_resnet", "pretrained": True},
    "train": {"epochs": 2, "image_size": 32},
}
