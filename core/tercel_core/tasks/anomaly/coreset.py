"""Chooses rows so that every other row has one near it, by the greedy k-centre rule."""

from collections.abc import Callable

import torch
from torch import Tensor

# Distances are taken along so many random directions, which nearly keeps them.
DIRECTIONS = 64
# Each round takes the farthest row of each of so many random parts, in one matrix product.
PARTS = 64


def coreset(rows: Tensor, size: int, seed: int, has_time: Callable[[], bool]) -> Tensor:
    """The positions of `size` rows. Once time is up, the rest are taken at random."""
    seeded = torch.Generator().manual_seed(seed)
    order = torch.randperm(len(rows), generator=seeded).to(rows.device)
    if size >= len(rows) - PARTS:
        return order[torch.arange(size) % len(rows)]
    order = order[: len(rows) // PARTS * PARTS]
    points = (rows @ torch.randn(rows.shape[1], DIRECTIONS, generator=seeded).to(rows))[order]
    lengths = points.square().sum(1)
    starts = torch.arange(0, len(points), len(points) // PARTS, device=rows.device)
    nearest, chosen = torch.full_like(lengths, torch.inf), [starts]
    while len(chosen) * PARTS < size and has_time():
        distances = torch.addmm(lengths[chosen[-1], None], points[chosen[-1]], points.T, alpha=-2)
        nearest = torch.minimum(nearest, distances.amin(0) + lengths)
        nearest[chosen[-1]] = -torch.inf
        chosen.append(starts + nearest.view(PARTS, -1).argmax(1))
    taken, is_left = torch.cat(chosen), torch.ones_like(lengths, dtype=torch.bool)
    is_left[taken] = False
    return torch.cat([order[taken], order[is_left]])[:size]
