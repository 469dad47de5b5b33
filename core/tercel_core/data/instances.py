"""The objects that a reader finds in an image, and their masks at the image's size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tercel_core.data.decoding.mask_images import channels_of, read_mask_image
from tercel_core.data.decoding.regions import Region, other_size
from tercel_core.errors import InvalidInput
from tercel_core.spec.instances import Instance

# The class of objects that a format lets go without one.
UNNAMED = "object"
# In a palette of object numbers, VOC's mark for the uncertain rim.
VOID = 255


class Outlined(NamedTuple):
    label: str
    parts: tuple[Region, ...]
    is_crowd: bool = False


@dataclass(frozen=True)
class DrawnObjects:
    # The files that they depend on.
    paths: tuple[Path, ...]
    objects: tuple[Outlined, ...]

    def instances(self, shape: tuple[int, ...]) -> Iterator[Instance | None]:
        """None for one that covers no pixel."""
        for label, parts, is_crowd in self.objects:
            mask = np.zeros(shape, bool)
            for part in parts:
                part.paint(mask, True)
            yield instance_of(label, mask, (0, 0), shape, is_crowd)


@dataclass(frozen=True)
class NumberedObjects:
    mask: Path
    # Whether the mask only tells objects from ground, so that each connected piece is one.
    are_pieces: bool

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.mask,)

    def instances(self, shape: tuple[int, ...]) -> Iterator[Instance | None]:
        from scipy import ndimage

        numbers = self._numbers()
        if numbers.shape != shape:
            raise other_size(numbers.shape, shape)
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
            inside = numbers[rows, columns] == number
            yield instance_of(UNNAMED, inside, (rows.start, columns.start), shape)

    def _numbers(self) -> np.ndarray:
        """From 1, without gaps."""
        from scipy import ndimage

        codes, storage = read_mask_image(self.mask)[:2]
        if storage == "lossy":
            if not self.are_pieces:
                raise InvalidInput("unreadable_image", "JPEG blurs a mask's numbers; save a PNG")
            codes = channels_of(codes.astype(np.int32)).max(2) > 127
        if self.are_pieces:
            return np.asarray(ndimage.label(codes, np.ones((3, 3)))[0])
        values = np.unique(np.append(codes, 0))
        if storage == "indices" and values[-1] == VOID and 0 < values[-2] < VOID - 1:
            codes = codes * (codes != VOID)
        return values.searchsorted(codes)


Objects = DrawnObjects | NumberedObjects


def instance_of(
    label: str,
    inside: np.ndarray,
    corner: Sequence[int],
    shape: Sequence[int],
    is_ignored: bool = False,
) -> Instance | None:
    """`inside` is a part of the image, from this top and left. None if it holds no pixel."""
    from faster_coco_eval.core.mask import frPyObjects

    if not (used := np.flatnonzero(inside.any(0))).size:
        return None
    (height, width), (columns, rows) = shape, inside[:, used[0] : used[-1] + 1].T.nonzero()
    columns, rows = columns + used[0] + corner[1], rows + corner[0]
    places = columns * height + rows
    gaps = np.flatnonzero(np.diff(places) > 1)
    starts, ends = places[np.r_[0, gaps + 1]], places[np.r_[gaps, -1]] + 1
    counts = np.diff(np.r_[0, np.c_[starts, ends].ravel(), height * width])
    plain = {"size": [height, width], "counts": np.trim_zeros(counts, "b").tolist()}
    packed = frPyObjects(plain, height, width)["counts"].decode()
    corners = map(float, (columns[0], rows.min(), columns[-1] + 1, rows.max() + 1))
    return Instance._make((label, *corners, is_ignored, len(places), packed))
