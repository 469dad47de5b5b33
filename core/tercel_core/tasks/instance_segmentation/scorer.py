"""Scores objects by their masks, and draws those."""

from collections.abc import Sequence

from PIL import Image

from tercel_core.data.boxes import Boxes
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Sample
from tercel_core.tasks.objects.drawing import (
    COLOURS,
    CORRECT,
    SIDE,
    label_errors,
    muted,
    with_legend,
)
from tercel_core.tasks.objects.matching import Matches
from tercel_core.tasks.objects.scorer import BoxScorer
from tercel_core.tasks.outlines import paint_instance

ERROR_LINE = 3


class InstanceScorer(BoxScorer):
    measure, metric = "a share of right objects", "mask_map"
    # COCO's 100 would count every further cell of a crowded image as missed.
    most_detections = 3000

    def draw(self, sample: Sample[Boxes], matches: Matches) -> Image.Image:
        image = read_picture(sample.path, self._settings.intensity, at_least=SIDE).image
        return draw_masks(image, sample.shape, matches, sample.name)


def draw_masks(
    image: Image.Image, shape: Sequence[int], matches: Matches, title: str
) -> Image.Image:
    """`shape` is the image's in the masks' pixels."""
    picture = muted(image)
    for each in matches.correct_masks:
        paint_instance(picture, each, shape, CORRECT, 1)
    for error, (truth, found) in zip(matches.errors, matches.error_masks, strict=True):
        paint_instance(
            picture, None if error.kind == "duplicate" else truth, shape, COLOURS[error.kind], 0
        )
        paint_instance(picture, found, shape, COLOURS[error.kind], ERROR_LINE)
    if mixed_up := [error for error in matches.errors if error.kind == "wrong_class"]:
        label_errors(picture, mixed_up, picture.width / shape[1])
    return with_legend(picture, matches, title, "Filled: truth. Outlined: prediction.")
