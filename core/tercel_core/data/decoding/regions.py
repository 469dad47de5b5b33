"""Parts of an image that annotations mark, and the masks that are drawn from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tercel_core.data.decoding.mask_images import channels_of, read_mask_image
from tercel_core.errors import InvalidInput

Bounds = tuple[float, float, float, float]
ELLIPSE_CORNERS = 64
LARGEST_NUMBER = 2**31


@dataclass(frozen=True)
class Outline:
    # x and y in turn.
    points: tuple[float, ...]
    # In shares of the image's size.
    is_relative: bool = False

    @classmethod
    def of(cls, points: Sequence[Sequence[float | str]] | np.ndarray) -> Self:
        array = np.array(points, float)
        if array.shape[1:] != (2,) or not (np.abs(array) < LARGEST_NUMBER).all():
            raise ValueError("points must be pairs of numbers")
        return cls(tuple(array.ravel().tolist()))

    @classmethod
    def box(cls, x0: float, y0: float, x1: float, y1: float) -> Self:
        return cls.of([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])

    @classmethod
    def ellipse(cls, x: float, y: float, x_radius: float, y_radius: float) -> Self:
        angles = np.linspace(0, 2 * math.pi, ELLIPSE_CORNERS, endpoint=False)
        return cls.of(np.c_[x + x_radius * np.cos(angles), y + y_radius * np.sin(angles)])

    def turned(self, degrees: float, about: tuple[float, float] | None = None) -> Self:
        """Clockwise as the image is shown, and by default about its middle."""
        if not degrees % 360:
            return self
        x0, y0, x1, y1 = self.bounds()
        pivot = np.array(about or ((x0 + x1) / 2, (y0 + y1) / 2))
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        points = (np.reshape(self.points, (-1, 2)) - pivot) @ [[cos, sin], [-sin, cos]] + pivot
        return self.of(points.round(6))

    def in_shares_of(self, width: float, height: float) -> "Outline":
        return Outline(self.of(np.reshape(self.points, (-1, 2)) / [width, height]).points, True)

    def bounds(self) -> Bounds:
        xs, ys = self.points[::2], self.points[1::2]
        return min(xs), min(ys), max(xs), max(ys)

    def paint(self, mask: np.ndarray, value: int) -> None:
        """A pixel is inside if its centre is."""
        height, width = mask.shape
        starts = np.reshape(self.points, (-1, 2)) * ([width, height] if self.is_relative else 1)
        left, top = np.floor(starts.min(0)).clip(0, [width, height]).astype(int)
        right, bottom = np.ceil(starts.max(0)).clip(0, [width, height]).astype(int)
        crossings = np.zeros((bottom - top, right - left + 1), bool)
        for (x0, y0), (x1, y1) in zip(starts, np.roll(starts, -1, 0), strict=True):
            first, last = (math.ceil(y - 0.5) for y in sorted((y0, y1)))
            if (rows := np.arange(max(first, top), min(last, bottom))).size:
                xs = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
                crossings[rows - top, np.ceil(xs - 0.5).clip(left, right).astype(int) - left] ^= (
                    True
                )
        mask[top:bottom, left:right][np.logical_xor.accumulate(crossings, 1)[:, :-1]] = value


@dataclass(frozen=True)
class Rectangle:
    """Kept as it was given, so that the check can count one that has no area."""

    corners: Bounds
    is_relative: bool = False

    def bounds(self) -> Bounds:
        return self.corners

    def paint(self, mask: np.ndarray, value: int) -> None:
        Outline(Outline.box(*self.corners).points, self.is_relative).paint(mask, value)


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs of pixels, counted from 0 down the columns or along the rows."""

    starts: np.ndarray
    ends: np.ndarray
    by_rows: bool = False
    # Height and width. Without them, the runs are over the whole image.
    size: tuple[int, int] | None = None
    # Top and left, if the runs are over a part of the image.
    corner: tuple[int, int] | None = None
    is_relative = False

    def __post_init__(self) -> None:
        edges = np.c_[0, np.c_[self.starts, self.ends].reshape(1, -1)]
        if (np.diff(edges) < 0).any() or edges.max() > math.prod(self.size or [LARGEST_NUMBER]):
            raise ValueError("its runs overlap, are out of order, or pass the image's end")
        if self.size and not 0 < min(self.size) <= max(self.size) < LARGEST_NUMBER:
            raise ValueError("its size is out of range")

    @classmethod
    def alternating(
        cls,
        counts: Sequence[int],
        by_rows: bool,
        size: tuple[int, int],
        corner: tuple[int, int] | None = None,
    ) -> Self:
        """From the lengths of the runs outside and inside, in turn."""
        edges = np.cumsum(np.array(counts, np.int64))
        return cls(edges[0 : len(edges) // 2 * 2 : 2], edges[1::2], by_rows, size, corner)

    def bounds(self) -> Bounds:
        starts, lasts = self.starts[self.ends > self.starts], self.ends[self.ends > self.starts] - 1
        if not (self.size and starts.size):
            return 0, 0, 0, 0
        line, (top, left) = self.size[self.by_rows], self.corner or (0, 0)
        across = int(starts[0] // line), int(lasts[-1] // line) + 1
        along = int((starts % line).min()), int((lasts % line).max()) + 1
        along = (0, line) if (starts // line != lasts // line).any() else along
        (y0, y1), (x0, x1) = (across, along) if self.by_rows else (along, across)
        return left + x0, top + y0, left + x1, top + y1

    def paint(self, mask: np.ndarray, value: int) -> None:
        height, width = size = self.size or mask.shape
        if self.corner is None and size != mask.shape:
            raise other_size(size, mask.shape)
        if height * width > 4 * mask.size or self.ends.max(initial=0) > height * width:
            raise InvalidInput("mask_size_differs", "its run lengths pass the image's end")
        edges = np.r_[0, np.c_[self.starts, self.ends].ravel(), height * width]
        inside = np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))
        _paste(inside.reshape(size, order="C" if self.by_rows else "F"), mask, self.corner, value)


@dataclass(frozen=True)
class Stencil:
    """The pixels of a picture that are not black."""

    picture: Path | bytes
    # Without them, the picture covers the whole image.
    within: Bounds | None = None
    is_relative = False

    def bounds(self) -> Bounds:
        return self.within or (0, 0, 0, 0)

    def paint(self, mask: np.ndarray, value: int) -> None:
        codes, storage = read_mask_image(self.picture)[:2]
        if self.within is None and codes.shape != mask.shape:
            raise other_size(codes.shape, mask.shape)
        is_lossy = storage == "lossy"
        inside = channels_of(codes.astype(np.int32)).max(2) > 127 if is_lossy else codes != 0
        _paste(inside, mask, self.within and (int(self.within[1]), int(self.within[0])), value)


Region = Outline | Rectangle | Runs | Stencil


@dataclass(frozen=True)
class Drawing:
    """A mask that no one file holds. Later regions cover earlier ones."""

    # The files that it depends on.
    paths: tuple[Path, ...]
    regions: tuple[tuple[int, Region], ...]

    def codes(self, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(shape, np.uint8)
        for value, region in self.regions:
            region.paint(mask, value)
        return mask


def _paste(
    inside: np.ndarray, mask: np.ndarray, corner: tuple[int, int] | None, value: int
) -> None:
    top, left = corner or (0, 0)
    inside, window = inside[max(-top, 0) :, max(-left, 0) :], mask[max(top, 0) :, max(left, 0) :]
    height, width = np.minimum(inside.shape, window.shape)
    window[:height, :width][inside[:height, :width]] = value


def other_size(size: tuple[int, ...], shape: tuple[int, ...]) -> InvalidInput:
    return InvalidInput(
        "mask_size_differs",
        f"the mask is {size[1]} x {size[0]} and the image {shape[1]} x {shape[0]}; "
        "export them at one size",
    )
