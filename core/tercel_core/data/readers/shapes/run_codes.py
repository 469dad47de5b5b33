"""The packed run lengths of COCO and of Label Studio's brush."""

from typing import Any

import numpy as np

from tercel_core.data.decoding.regions import Runs


def coco_runs(coded: dict[str, Any]) -> Runs:
    counts, (height, width) = coded["counts"], map(int, coded["size"])
    counts = _unpacked(counts) if isinstance(counts, str) else counts
    return Runs.alternating(counts, False, (height, width))


def _unpacked(text: str) -> list[int]:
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


def brush_runs(packed: bytes, size: tuple[int, int]) -> Runs:
    """The stream holds an RGBA image, in which the alpha is the stroke."""
    bits, at = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, word = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError("a brush stroke has another size than its image")
    edges, done = [], 0
    while done < total:
        is_repeat, length = take(1), 1 + take(length_bits[take(2)])
        for count in [length] if is_repeat else [1] * length:
            # Alpha is each fourth value, so this is the number of whole pixels so far.
            if take(word) >= 2 ** (word - 1) and (done + count) // 4 > done // 4:
                edges.append((done // 4, (done + count) // 4))
            done += count
    starts, ends = np.array(edges, np.int64).reshape(-1, 2).T
    return Runs(starts, ends, True, size)
