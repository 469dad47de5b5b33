"""The known samples whose features point most nearly the way of a query's."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.tasks.whole_image.ridge import standardised

NEAREST = 3
ROWS_AT_A_TIME, ROWS_FOR_STATISTICS = 1000, 500
# For each query, positions among the known with their similarity, the nearest first.
Neighbours = list[list[tuple[int, float]]]


def nearest(queries: Tensor, known: int, rows: Callable[[slice], Tensor]) -> Neighbours:
    """`rows` gives some of the known samples' features, so that they are never held all at once."""
    like = rows(slice(0, known, max(1, known // ROWS_FOR_STATISTICS)))

    def directions(features: Tensor) -> Tensor:
        return functional.normalize(standardised(features, like))

    wanted, similarities, positions = directions(queries), [], []
    for start in range(0, known, ROWS_AT_A_TIME):
        part = directions(rows(slice(start, start + ROWS_AT_A_TIME)))
        alike, at = (wanted @ part.T).nan_to_num().topk(min(NEAREST, len(part)))
        similarities.append(alike)
        positions.append(at + start)
    alike, best = torch.cat(similarities, 1).topk(min(NEAREST, known))
    found = zip(torch.cat(positions, 1).gather(1, best).tolist(), alike.tolist(), strict=True)
    return [list(zip(at, values, strict=True)) for at, values in found]
