"""A sample's whole label, as an editor or a labelling tool gives it."""

from collections.abc import Sequence, Set
from typing import Annotated, NoReturn, Self

import numpy as np
from pydantic import Field, model_validator

from tercel_core.errors import InvalidInput
from tercel_core.spec.base import SpecPart, Text
from tercel_core.spec.run_lengths import RunLengths, unpacked

Coordinate = Annotated[float, Field(ge=0, lt=1e7)]
IGNORED_PIXEL = 255
# The field of an annotation that each kind of target takes.
FIELD_OF_TARGET = {
    "tag_sets": "labels",
    "boxes": "boxes",
    "instances": "regions",
    "masks": "regions",
}


class AnnotatedBox(SpecPart):
    label: Text = Field(examples=["bolt"])
    xmin: Coordinate
    ymin: Coordinate
    xmax: Coordinate
    ymax: Coordinate

    @property
    def box(self) -> list[float]:
        return [self.xmin, self.ymin, self.xmax, self.ymax]

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        if not (self.xmin < self.xmax and self.ymin < self.ymax):
            raise ValueError("each minimum must be smaller than its maximum")
        return self


class AnnotatedRegion(SpecPart):
    label: Text | None = Field(description="In a mask, null marks pixels that are ignored.")
    rle: RunLengths

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.rle.is_whole():
            raise ValueError("rle: its counts must add up to its size, and hold a pixel")
        return self


class Annotation(SpecPart):
    """In the pixels of the upright image. An empty one says that the image shows nothing."""

    labels: list[Text] = Field([], description="Its tags.")
    boxes: list[AnnotatedBox] = Field([], description="Its objects' boxes.")
    regions: list[AnnotatedRegion] = Field(
        [], description="Its objects' masks, or the parts of its one mask. Later ones lie on top."
    )

    @property
    def classes(self) -> list[str]:
        """Each as often as it occurs."""
        named = [box.label for box in self.boxes] + [region.label for region in self.regions]
        return self.labels + list(filter(None, named))


def require_fitting(annotation: Annotation, targets: Set[str], shape: Sequence[int]) -> None:
    """`shape` is the sample's, or empty if that is not known."""

    def refuse(why: str) -> NoReturn:
        raise InvalidInput("invalid_request", f"annotation: {why}")

    taken = sorted({FIELD_OF_TARGET.get(target, "") for target in targets})
    if other := [name for name, items in annotation if items and name not in taken]:
        refuse(f"this data set's labels are given as {' or '.join(taken)}, not {other[0]}.")
    if "masks" not in targets and any(region.label is None for region in annotation.regions):
        refuse("an object needs a label.")
    if not shape:
        return
    *depth, height, width = shape
    if depth and depth[0] > 1:
        refuse("a volume's mask cannot be redrawn. Correct its file, or exclude it.")
    if any(region.rle.size != [height, width] for region in annotation.regions):
        refuse(f"each rle's size must be the upright image's, [{height}, {width}].")
    if any(box.xmin >= width or box.ymin >= height for box in annotation.boxes):
        refuse(f"a box lies outside the upright image, which is {width} x {height} pixels.")


def mask_of(
    regions: Sequence[AnnotatedRegion], shape: Sequence[int], classes: list[str]
) -> np.ndarray:
    """Class indices. Pixels of no region are the background."""
    mask = np.zeros(shape, np.uint8)
    for region in regions:
        counts = unpacked(region.rle.counts)
        inside = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(shape, order="F")
        mask[inside] = IGNORED_PIXEL if region.label is None else classes.index(region.label)
    return mask
