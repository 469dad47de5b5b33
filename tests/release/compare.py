"""Finds what a recorded answer has lost. Additions are no break."""

import math


def breaks(old, new, where="", tolerance=0.0):
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from breaks(value, new[key], f"{where}.{key}", tolerance)
            else:
                yield f"{where}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from breaks(*pair, f"{where}[{index}]", tolerance)
    elif not _same(old, new, tolerance):
        yield f"{where} was {old!r:.200} and is {new!r:.200}"


def _same(old, new, tolerance):
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance)
    return old == new
