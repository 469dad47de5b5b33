"""A sample's pixels and labels in forms that no task owns."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image
from pydantic_core import to_jsonable_python

from tercel_core.data.boxes import AnyBox, Box, Boxes
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.intensity import Range
from tercel_core.data.decoding.scans import Scan
from tercel_core.spec.results import without_nan


@dataclass(frozen=True)
class Decoded:
    scan: Scan
    # The slice with this index, fit to be looked at.
    picture: Callable[[int], Image.Image]
    # Class indices in the scan's shape, with 255 where a pixel is ignored.
    mask: np.ndarray | None = None

    @classmethod
    def of_picture(cls, path: Path, intensity: Range | None, at_least: int | None) -> Self:
        image = read_picture(path, intensity, at_least).image
        values = np.asarray(image).transpose(2, 0, 1)[:, None]
        return cls(Scan(values, is_volume=False, is_picture=True), lambda _: image.copy())


def label_fields(target: object) -> dict[str, Any]:
    if isinstance(target, str):
        return {"label": target}
    if isinstance(target, float):
        return {"value": target}
    if type(target) is tuple and all(isinstance(tag, str) for tag in target):
        return {"labels": list(target)}
    if isinstance(target, Boxes):
        return {
            "boxes": [_corners(box) for box in target.boxes if not box.ignored],
            "ignored_boxes": [_corners(box) for box in target.boxes if box.ignored],
        }
    return {"target": without_nan(to_jsonable_python(target, fallback=str))}


def label_words(target: str | float | tuple[str, ...]) -> str:
    """A whole image's label, for a caption."""
    if isinstance(target, tuple):
        return ", ".join(target) or "no tag"
    return target if isinstance(target, str) else f"{target:.4g}"


def _corners(box: AnyBox) -> dict[str, Any]:
    return dict(zip(Box._fields[:5], box, strict=False))
