"""A queued image's suggestion, as the tags and shapes that labelling tools know."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Self

import numpy as np
from PIL import Image

from tercel_core.spec.annotations import AnnotatedRegion, mask_of
from tercel_core.spec.labelling import RankedImage


@dataclass(frozen=True)
class Suggested:
    file_name: str
    item: RankedImage
    tags: list[str]
    boxes: list[dict[str, Any]]
    classes: list[str]

    @classmethod
    def of(cls, file_name: str, item: RankedImage, target: str, classes: list[str]) -> Self:
        answer = item.suggested or {}
        named = [answer] if target in ("tags", "heat_maps") else answer.get("labels", [])
        tags = [each["label"] for each in named if each.get("label") in classes]
        boxes = [box for box in answer.get("boxes", []) if box["label"] in classes]
        return cls(file_name, item, tags, boxes, classes)

    def masks(self) -> Iterator[tuple[str, np.ndarray]]:
        """One at a time, as each is of the image's size."""
        answer, shape = self.item.suggested or {}, (self.item.height, self.item.width)
        for each in answer.get("instances", []):
            if each["label"] in self.classes:
                region = AnnotatedRegion(label=None, rle=each["rle"])
                yield each["label"], mask_of([region], shape, []) > 0
        if png := answer.get("mask_png"):
            mask = np.asarray(Image.open(BytesIO(base64.b64decode(png))))
            for index in np.unique(mask[mask > 0]).tolist():
                if answer["classes"][index] in self.classes:
                    yield answer["classes"][index], mask == index


def run_lengths(values: np.ndarray) -> list[int]:
    """Of the false and the true values in turn, row by row."""
    edges = np.flatnonzero(np.diff(values.ravel(), prepend=False))
    return list(np.diff(np.r_[0, edges, values.size]).tolist())
