"""A detector's output before decoding."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Candidates:
    """One guess from each cell of each level. Boxes are corners in the input's pixels."""

    logits: Tensor
    boxes: Tensor
    centres: Tensor
    strides: Tensor
