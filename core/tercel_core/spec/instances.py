"""An object with its mask."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tercel_core.spec.run_lengths import unpacked, whole_counts


class Instance(NamedTuple):
    """It begins as a box does. The corners are those of its pixels."""

    label: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    # A crowd: neither taught nor held against a model.
    ignored: bool
    area: int
    # COCO's compressed run lengths, over the whole image.
    counts: str

    @classmethod
    def decoded(cls, label: str, rle: Mapping[str, Any], shape: Sequence[int]) -> Self | None:
        """None unless the run lengths are whole, are for this shape, and hold a pixel."""
        if list(rle["size"]) != list(shape) or not (counts := whole_counts(rle["counts"], shape)):
            return None
        columns, rows = np.divmod(_positions(counts), shape[0])
        corners = map(float, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))
        return cls._make((label, *corners, False, len(rows), rle["counts"]))

    def window(self, height: int) -> np.ndarray:
        """The mask within its box, for an image of this height."""
        left, top, right, bottom = map(int, self[1:5])
        columns, rows = np.divmod(_positions(unpacked(self.counts)), height)
        inside = np.zeros((bottom - top, right - left), bool)
        inside[rows - top, columns - left] = True
        return inside

    def rle(self, shape: Sequence[int]) -> dict[str, Any]:
        return {"size": list(shape), "counts": self.counts}

    def fields(self, shape: Sequence[int]) -> dict[str, Any]:
        """As answers and samples give it."""
        box = dict(zip(self._fields[:5], self, strict=False))
        return box | {"area": self.area, "rle": self.rle(shape)}


def _positions(counts: list[int]) -> np.ndarray:
    """Of the pixels inside, counted down the columns."""
    ends, lengths = np.cumsum(counts)[1::2], np.array(counts[1::2])
    return np.asarray(np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum()))
