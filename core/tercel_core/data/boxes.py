"""A sample's objects, and what is done about boxes that make no sense."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import TercelError
from tercel_core.spec.instances import Instance

# A box may pass the edge by this many pixels unremarked, as rounding makes it do.
ROUNDING = 1.0
COMPARED_BOXES = 20


class Box(NamedTuple):
    label: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    # A crowd, or VOC's "difficult": neither taught nor held against a model.
    ignored: bool = False


AnyBox = Box | Instance


class Tile(NamedTuple):
    """A part of a photo, at one of the sizes that a tiled detector sees it in."""

    photo_digest: str
    level: int
    window: tuple[int, int, int, int]


@dataclass(frozen=True)
class Boxes:
    boxes: tuple[AnyBox, ...]
    # In shares of the image's size, until the image has been opened.
    are_relative: bool = False
    stated_shape: tuple[int, int] | None = None
    # The same scene without haze.
    clean: Path | None = None
    # The density of synthetic fog under which the sample is to be scored.
    fog: float = 0.0
    # Of a training sample that is a tile. Its boxes and its shape are then the tile's.
    tile: Tile | None = None

    def corners(self) -> np.ndarray:
        return np.array([box[1:5] for box in self.boxes], np.float32).reshape(-1, 4)


def fit_to_images(manifest: Manifest[Boxes]) -> Manifest[Boxes]:
    """Bring boxes to pixels, clip them to their images, and drop those that have no area."""
    samples, dropped, clipped, resized = [], [], [], []
    for sample in manifest.samples:
        height, width = sample.shape
        given = sample.target.corners() * ([width, height] * 2 if sample.target.are_relative else 1)
        inside = given.clip(0, [width, height] * 2)
        has_area = np.isfinite(given).all(1) & (inside[:, 2:] > inside[:, :2]).all(1)
        dropped += [sample.name] * int((~has_area).sum())
        clipped += [sample.name] * int((np.abs(given - inside)[has_area] > ROUNDING).any(1).sum())
        if sample.target.stated_shape not in (None, sample.shape):
            resized.append(sample.name)
        boxes = zip(sample.target.boxes, inside.round(3).tolist(), has_area, strict=True)
        kept = tuple(
            Box(b.label, x0, y0, x1, y1, b.ignored) for b, (x0, y0, x1, y1), ok in boxes if ok
        )
        samples.append(with_boxes(sample, kept, are_relative=False))
    boxed = [sample for sample in samples if sample.target.boxes]
    are_shares = all(sample.target.corners().max() <= 2 * ROUNDING for sample in boxed)
    return (
        replace(manifest, samples=samples)
        .noting(
            "boxes_in_shares",
            "All boxes lie in their images' first pixels, as if they were given in shares",
            [sample.name for sample in boxed] if are_shares else [],
            "This format takes pixels; export them so.",
        )
        .noting(
            "degenerate_boxes",
            "Boxes with no area in their image are dropped",
            dropped,
            "Redraw them.",
        )
        .noting(
            "clipped_boxes",
            "Boxes that pass their image's edge are clipped",
            clipped,
            "Check them.",
        )
        .noting(
            "stated_size_differs",
            "Annotations state another size than their upright images have",
            resized,
            "Their boxes are taken as they are; check for resizing or an EXIF rotation.",
        )
    )


def are_alike(image: Path, first: Boxes, second: Boxes) -> bool:
    """Whether two formats give one image the same boxes. Either may lack the classes' names."""
    scale = [1, 1]
    if first.are_relative or second.are_relative:
        try:
            picture = read_picture(image, at_least=1)
        except TercelError:
            return False
        scale = [picture.width, picture.height]
    ours, theirs = (
        [(b.label, np.multiply(b[1:5], scale * 2 if t.are_relative else 1)) for b in t.boxes]
        for t in (first, second)
    )
    fewer, more = sorted((ours, theirs), key=len)
    if len(more) - len(fewer) > sum(box.ignored for box in first.boxes + second.boxes):
        return False
    return all(
        any(
            np.abs(corners - others).max() <= 2 * ROUNDING
            and (label == other or label.isdecimal() or other.isdecimal())
            for other, others in more
        )
        for label, corners in fewer[:COMPARED_BOXES]
    )


def with_boxes(
    sample: Sample[Boxes], boxes: tuple[AnyBox, ...], are_relative: bool
) -> Sample[Boxes]:
    return replace(sample, target=replace(sample.target, boxes=boxes, are_relative=are_relative))
