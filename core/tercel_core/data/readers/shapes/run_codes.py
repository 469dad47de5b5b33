"""The packed run lengths of COCO and of Label Studio's brush."""

from typing import Any

import numpy as np

from tercel_core.data.decoding.regions import Runs
from tercel_core.spec.run_lengths import unpacked


def coco_runs(coded: dict[str, Any]) -> Runs:
    counts, (height, width) = coded["counts"], map(int, coded["size"])
    counts = unpacked(counts) if isinstance(counts, str) else counts
    return Runs.alternating(counts, False, (height, width))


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
