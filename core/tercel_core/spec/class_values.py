"""`classes` written as a map from each name to its value or colour in the masks."""

from typing import Any

from tercel_core.spec.results import BACKGROUND

BLACK = (0, "#000000")


def split_class_map(
    classes: dict[str, Any], dataset: dict[str, Any]
) -> tuple[list[str], list[Any]]:
    """The names and `dataset.mask_values`, the background's first.

    JSON objects have no order, so the background is known by its name, or else as the black one.
    """
    if dataset.get("mask_values") is not None:
        raise ValueError("classes: its map gives the mask values; drop dataset.mask_values")
    named = (name for name in classes if name.lower() == BACKGROUND)
    black = (name for name, value in classes.items() if value in BLACK)
    background = next(named, None) or next(black, BACKGROUND)
    ordered = {background: 0} | classes
    return list(ordered), list(ordered.values())
