"""Logits for an input of any size, a slab at a time, so that they never all sit in memory."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.tasks.segmentation.preprocess import overlap

Shape = tuple[int, ...]
ALL = slice(None)
OVERLAP = 0.25
VALUES_PER_PIECE = 2**23


def tile_starts(side: int, tile: int, overlaps: bool) -> list[int]:
    """A tile larger than the input is centred on it, so its start is negative."""
    if side <= tile:
        return [(side - tile) // 2]
    if not overlaps:
        return list(range(0, side, tile))
    count = math.ceil((side - tile) / (tile * (1 - OVERLAP))) + 1
    return [round(start) for start in np.linspace(0, side - tile, count)]


def blended_slabs(
    shape: Shape, tile: Shape, predict: Callable[[Shape], Tensor], overlaps_first_axis: bool
) -> Iterator[Tensor]:
    """Finished (class, ...) slabs along the first axis. `predict` takes a tile's corner."""
    firsts = tile_starts(shape[0], tile[0], overlaps_first_axis)
    others = [tile_starts(side, size, True) for side, size in zip(shape[1:], tile[1:], strict=True)]
    carried: Tensor | None = None
    for first, following in zip(firsts, [*firsts[1:], shape[0]], strict=True):
        top = max(first, 0)
        band_shape = (min(first + tile[0], shape[0]) - top, *shape[1:])
        band: Tensor | None = None
        for rest in itertools.product(*others):
            logits = predict((first, *rest))
            weights = _fading(tile, logits.device)
            if band is None:  # The last row sums the weights.
                band = logits.new_zeros((len(logits) + 1, *band_shape))
            in_band, in_tile = overlap(band_shape, (first - top, *rest), tile)
            band[:-1][(ALL, *in_band)].addcmul_(logits[(ALL, *in_tile)], weights[in_tile])
            band[-1][in_band] += weights[in_tile]
        assert band is not None
        if carried is not None:
            band[:, : carried.shape[1]] += carried
        done = following - top
        carried = band[:, done:].clone()
        yield band[:-1, :done].div_(band[-1, :done])


def at_original_size(
    slabs: Iterable[Tensor], grid: Shape, original: Shape
) -> Iterator[tuple[slice, Tensor]]:
    """Resample slabs linearly. Yields positions on the first axis, and (position, class, ...)."""
    wanted = ((np.arange(original[0]) + 0.5) * grid[0] / original[0] - 0.5).clip(0, grid[0] - 1)
    previous: Tensor | None = None
    seen = done = 0
    for slab in slabs:
        per_piece = max(
            1, VALUES_PER_PIECE // (len(slab) * max(math.prod(grid[1:]), math.prod(original[1:])))
        )
        for piece in slab.transpose(0, 1).split(per_piece):
            rows = piece if previous is None else torch.cat([previous, piece])
            seen += len(piece)
            ready = int(np.searchsorted(wanted, seen - 1, side="right"))
            for start in range(done, ready, per_piece):
                part = slice(start, min(start + per_piece, ready))
                yield part, _interpolated(rows, wanted[part] - (seen - len(rows)), original[1:])
            previous, done = piece[-1:].clone(), ready
        del slab, piece, rows  # Or the whole band would stay while the next one is made.


def _interpolated(rows: Tensor, positions: np.ndarray, size: Shape) -> Tensor:
    below = positions.astype(int)
    values = rows[torch.from_numpy(below)]
    if (positions != below).any():
        above = rows[torch.from_numpy(np.minimum(below + 1, len(rows) - 1))]
        values = values.lerp(above, rows.new_tensor(positions - below)[:, None, None, None])
    if values.shape[2:] == size:
        return values
    return functional.interpolate(values, size, mode="bilinear")


def _fading(tile: Shape, device: torch.device) -> Tensor:
    """A tile sees least context at its edges, so it counts least there."""
    depth, rows, columns = (
        1.05 - torch.linspace(-1, 1, side, device=device).abs() for side in tile
    )
    return depth[:, None, None] * rows[:, None] * columns
