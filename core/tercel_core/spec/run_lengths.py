"""An object's mask, as answers, samples and corrections carry it."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from tercel_core.spec.base import SpecPart

Side = Annotated[int, Field(ge=1, lt=2**31)]


class RunLengths(SpecPart):
    """A mask in COCO's compressed form."""

    size: list[Side] = Field(
        min_length=2, max_length=2, description="The image's height and width."
    )
    counts: str = Field(pattern="^[0-o]+$", max_length=2**22, examples=["9220003"])

    def is_whole(self) -> bool:
        return bool(whole_counts(self.counts, self.size))


def whole_counts(text: str, shape: Sequence[int]) -> list[int]:
    """Empty unless they fill an image of this shape, and hold a pixel."""
    try:
        counts = unpacked(text)
    except ValueError:
        return []
    is_whole = min(counts, default=-1) >= 0 and sum(counts) == math.prod(shape)
    return counts if is_whole and any(counts[1::2]) else []


def unpacked(text: str) -> list[int]:
    """Five bits to a letter. From the fourth count on, each is a change on the last but one.

    COCO's own decoder is in C and trusts its input, so a damaged file could crash it.
    """
    counts: list[int] = []
    value = shift = 0
    for letter in text.encode():
        bits = letter - 48
        value, shift = value | (bits & 31) << shift, shift + 5
        if shift > 60:
            raise ValueError("a run length is too large")
        if not bits & 32:
            value -= bool(bits & 16) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
