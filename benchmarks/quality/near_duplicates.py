"""Whether planted copies of real photos are found, and unrelated photos left apart."""

import random
from collections import Counter
from io import BytesIO

from PIL import Image, ImageEnhance

from benchmarks.common import conclude, is_small, real_data
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.related.thumbnails import LEAST_DECODED, thumbnail_of
from tercel_core.data.related.ties import leaders_of
from tercel_core.data.related.twins import twin_pairs

SETS = ["plantvillage-potato", "coffee-leaves", "groceries", "aquarium", "bccd", "nuclei"]
SETS += ["magnetic-tiles"]
CHANGES = [
    lambda image: image,
    lambda image: image.resize((image.width * 3 // 5, image.height * 3 // 5)),
    lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    lambda image: image.transpose(Image.Transpose.ROTATE_90),
    lambda image: ImageEnhance.Brightness(image).enhance(0.8),
    lambda image: image.resize((416, 416)).transpose(Image.Transpose.FLIP_TOP_BOTTOM),
]


def thumbnail(source) -> bytes:
    return thumbnail_of(read_picture(source, at_least=LEAST_DECODED))


def measure(name: str, small: bool) -> tuple[float, int]:
    """The share of planted copies that join their originals, and the largest group without them."""
    folder = real_data(name)
    files = sorted([*folder.rglob("*.[jJ][pP][gG]"), *folder.glob("images/*.png")])
    files = files[: 60 if small else None]
    own = [thumbnail(file) for file in files]
    groups = Counter(leaders_of(twin_pairs(own).tolist()).values())
    origins, planted = random.Random(1).sample(range(len(files)), 12 if small else 240), []
    for number, origin in enumerate(origins):
        changed = CHANGES[number % len(CHANGES)](read_picture(files[origin]).image)
        changed.save(copy := BytesIO(), "JPEG", quality=75)
        planted.append(thumbnail(copy.getvalue()))
    leaders = leaders_of(twin_pairs(own + planted).tolist())
    hits = sum(leaders.get(a, a) == leaders.get(b, b) for b, a in enumerate(origins, len(own)))
    largest = max(groups.values(), default=1)
    print(
        f"{name}: {hits} of {len(planted)} copies found. Of its own {len(own)} images, "
        f"{groups.total()} are in {len(groups)} groups, the largest of {largest}."
    )
    return hits / len(planted), largest


def main() -> None:
    small = is_small(__doc__)
    shares, sizes = zip(
        *(measure(name, small) for name in SETS[: 2 if small else None]), strict=True
    )
    conclude(
        {
            "nine in ten copies are found in every set": min(shares) >= 0.9,
            "no group has over ten images": max(sizes) <= 10,
        }
    )


if __name__ == "__main__":
    main()
